use super::super::table::*;
use crate::model::{Kind, RuleId};

fn with_port(port: &str) -> Value {
    selector_service().labelled("app", "web").with(&format!("spec: {{ports: [{port}]}}"))
}

fn healthy() -> Value {
    with_port("{name: http, port: 80, targetPort: 8080}")
}

fn renamed() -> Value {
    with_port("{name: www, port: 80, targetPort: 8080}")
}

fn route(backend: &str) -> Value {
    object("gateway.networking.k8s.io/v1", "HTTPRoute", "front", &format!("rules: [{{backendRefs: [{{{backend}}}]}}]"))
}

#[test]
fn ingresses_and_routes() {
    let (front, service) = (ingress("web", "name: http"), [healthy()]);
    let both = [healthy(), front.clone()];
    let elsewhere = foreign(81);
    let release = [healthy().with(HELM), front.clone().with(HELM)];
    table(
        RuleId::BrokenReference,
        &[
            (
                Critical,
                "port http of Service web, which has only port 80 (named www), so its requests fail; change the Ingress's port to www",
                on(&both, update(&healthy(), &renamed())),
            ),
            (Critical, "which is deleted", on(&both, delete(&healthy()))),
            (Critical, "does not exist", watched(&both, delete(&healthy()))),
            (Critical, "does not exist", state(std::slice::from_ref(&front))),
            (Critical, "only port 80 (named www)", on(&release, update(&release[0], &renamed().with(HELM)))),
            (Critical, "in place of web", on(&both, update(&front, &ingress("wbe", "name: http")))),
            (Critical, "port 81", on(&service, create(&route("name: web, port: 81")))),
            (Critical, "HTTPRoute edge/front", state(&[healthy(), elsewhere, grant("edge", "")])),
            (Critical, "port 81", files(&[healthy(), ingress("web", "number: 81")])),
        ],
        &[
            ("its Service is yet to come", on(&[], create(&front))),
            ("or is in another file", files(std::slice::from_ref(&front))),
            ("the target port", on(&service, create(&ingress("web", "number: 8080")))),
            ("an action", state(&[ingress("web", "name: use-annotation")])),
            ("no weight", state(&[route("name: web, port: 81, weight: 0")])),
            ("another kind", state(&[route("name: web, port: 81, group: multicluster.x-k8s.io, kind: ServiceImport")])),
            ("helm uninstall", on(&release, delete(&release[0]))),
            ("an annotation", on(&[renamed(), front], update(&renamed(), &renamed().with(HELM)))),
        ],
    );
}

#[test]
fn monitors_webhooks_and_stateful_sets() {
    let monitor = |ports: &str| {
        let spec = format!("selector: {{matchLabels: {{app: web}}}}, endpoints: [{ports}]");
        object("monitoring.coreos.com/v1", "ServiceMonitor", "web", &spec)
    };
    let (scraped, rename) = ([healthy(), monitor("{port: http}")], || update(&healthy(), &renamed()));
    let repeated = monitor("{port: http}, {port: http}, {port: www}");
    let twin = healthy().with("metadata: {name: web-metrics}");
    let set = deployment("web", "app: web", "").with("{kind: StatefulSet, spec: {serviceName: web}}");
    let api = object("apiregistration.k8s.io/v1", "APIService", "v1.example", "service: {namespace: shop, name: web}");
    table(
        RuleId::BrokenReference,
        &[
            (Warning, "nothing is scraped", on(&scraped, rename())),
            (Warning, "port http", watched(&[healthy(), monitor("{port: http}, {port: www}")], rename())),
            (Warning, "selects no Service", watched(&scraped, delete(&healthy()))),
            (Critical, "no DNS names", watched(&[healthy(), set.clone()], delete(&healthy()))),
            (Warning, "no longer selects", on(&scraped, update(&healthy(), &healthy().labelled("app", "www")))),
            (Warning, "is deleted", on(&scraped, delete(&healthy()))),
            (Critical, "no DNS names", on(&[healthy(), set.clone()], delete(&healthy()))),
            (Critical, "port 443", state(&[healthy(), api])),
        ],
        &[
            ("one of its ports is there", state(&[healthy(), monitor("{port: http}, {port: www}")])),
            ("another Service has the port", on(&[healthy(), twin, monitor("{port: http}")], rename())),
            ("a container's port", state(&[healthy(), monitor("{targetPort: 9090}")])),
            ("a pattern", state(&[healthy(), monitor("{port: 'metrics.*'}")])),
            (
                "it selects Services of other files too",
                files(&[healthy(), monitor("{port: www}").with("spec: {selector: {matchLabels: null}}")]),
            ),
            (
                "it drops a port that worked",
                on(&[healthy(), repeated.clone()], update(&repeated, &monitor("{port: http}, {port: www}"))),
            ),
            ("it selects nothing yet", state(&[monitor("{port: http}")])),
            ("it never had a Service", state(&[set])),
        ],
    );
}

fn foreign(port: u16) -> Value {
    route(&format!("name: web, namespace: shop, port: {port}")).with("metadata: {namespace: edge}")
}

fn grant(from: &str, name: &str) -> Value {
    let spec = format!(
        "from: [{{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: {from}}}], to: [{{group: '', kind: Service, name: '{name}'}}]"
    );
    object("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "routes", &spec)
}

#[test]
fn an_ingress_goes_by_its_controller() {
    let of = |class: &str, port: &str| ingress("web", port).with(&format!("spec: {{ingressClassName: {class}}}"));
    let class = |name: &str, controller: &str| {
        object("networking.k8s.io/v1", "IngressClass", name, &format!("controller: {controller}"))
    };
    let default = class("main", "traefik.io/ingress-controller")
        .with("metadata: {annotations: {ingressclass.kubernetes.io/is-default-class: 'true'}}");
    let (target, external) = ("number: 8080", healthy().with("spec: {type: ExternalName}"));
    let [by_name, by_target] =
        ["http", "www"].map(|name| with_port(&format!("{{name: {name}, port: 80, targetPort: http}}")));
    let rename = |class: &str| ([by_name.clone(), of(class, "name: http")], update(&by_name, &by_target));
    let ((unknown, write), (nginx, _)) = (rename("public"), rename("nginx"));
    let path = |name: &str| format!("{{backend: {{service: {{name: {name}, port: {{number: 80}}}}}}}}");
    let paths = |names: [&str; 2]| {
        object(
            "networking.k8s.io/v1",
            "Ingress",
            "front",
            &format!("rules: [{{http: {{paths: [{}]}}}}]", names.map(path).join(", ")),
        )
    };
    let action = |group: &str| {
        let action =
            format!(r#"{{"Type":"forward","ForwardConfig":{{"TargetGroups":[{{"ServiceName":"web",{group}}}]}}}}"#);
        ingress("split", "name: use-annotation").with(
            &json!({"metadata": {"annotations": {"alb.ingress.kubernetes.io/actions.split": action}}}).to_string(),
        )
    };
    table(
        RuleId::BrokenReference,
        &[
            (Critical, "port 8080", state(&[healthy(), of("traefik-internal", target)])),
            (Critical, "port 8080", state(&[healthy(), of("edge", target), class("edge", "ingress.k8s.aws/alb")])),
            (Critical, "port 8080", state(&[healthy(), ingress("web", target), default])),
            (Critical, "now only a targetPort", on(&unknown, write.clone())),
            (Critical, "a recent change", watched(&unknown, write.clone())),
            (Critical, "port 81", state(&[external.clone(), of("traefik", "number: 81")])),
            (Critical, "port www", state(&[external.clone(), of("nginx", "name: www")])),
            (
                Critical,
                "in place of web",
                on(&[healthy(), paths(["web"; 2])], update(&paths(["web"; 2]), &paths(["web", "wbe"]))),
            ),
            (Critical, "port 81", state(&[healthy(), action(r#""ServicePort":"81""#)])),
        ],
        &[
            ("ingress-nginx takes a target port", on(&nginx, write)),
            (
                "the class knows better than its name",
                state(&[healthy(), of("traefik", target), class("traefik", "k8s.io/ingress-nginx")]),
            ),
            ("an unknown controller may", state(&[healthy(), of("public", target)])),
            ("any number of an ExternalName", state(&[external, of("public", "number: 81")])),
            (
                "a redirect",
                state(&[ingress("web", target).with(
                    "metadata: {annotations: {nginx.ingress.kubernetes.io/temporal-redirect: 'https://a.test'}}",
                )]),
            ),
            ("an action's port", state(&[healthy(), action(r#""ServicePort":"80""#)])),
            ("an action's weight", state(&[action(r#""ServicePort":80,"Weight":0"#)])),
        ],
    );
}

#[test]
fn a_route_needs_a_grant_in_another_namespace() {
    let (granted, local) = ([healthy(), foreign(80), grant("edge", "")], route("name: web, port: 80"));
    let (to_other, lacks) =
        (route("name: web, namespace: other, port: 80"), "Service other/web, which no ReferenceGrant allows");
    let from_shop = |name: &str| grant("shop", name).with("metadata: {namespace: other}");
    table(
        RuleId::BrokenReference,
        &[
            (Critical, lacks, state(std::slice::from_ref(&to_other))),
            (Critical, lacks, state(&[to_other.clone(), from_shop("db")])),
            (Critical, lacks, on(&[healthy(), local.clone()], update(&local, &to_other))),
            (Critical, "HTTPRoute edge/front needs Service shop/web", on(&granted, delete(&granted[2]))),
            (Critical, "no ReferenceGrant", on(&granted, update(&granted[2], &grant("other", "")))),
            (
                Critical,
                "Service shpo/web",
                on(
                    &[to_other.clone(), from_shop("web")],
                    update(&to_other, &route("name: web, namespace: shpo, port: 80")),
                ),
            ),
            (
                Critical,
                lacks,
                state(&[to_other.clone().with("spec: {parentRefs: [{name: gateway}, {kind: Service, name: web}]}")]),
            ),
            (Critical, "which is deleted", on(&granted, delete(&healthy()))),
        ],
        &[
            ("it is granted", state(&[to_other.clone(), from_shop("web")])),
            ("a variable", state(&[to_other.clone(), grant("'${FROM}'", "").with("metadata: {namespace: other}")])),
            ("a mesh", state(&[to_other.clone().with("spec: {parentRefs: [{group: '', kind: Service, name: web}]}")])),
            ("the grant may come next", on(&[], create(&to_other))),
            ("or be in another file", files(std::slice::from_ref(&to_other))),
            ("grants cannot be listed", state(std::slice::from_ref(&to_other)).forbidden(Kind::ReferenceGrant)),
            ("the Service hears nothing of it", state(&[healthy(), foreign(81)])),
            ("nor its owner", on(&[healthy(), foreign(80)], delete(&healthy()))),
            (
                "another grant is left",
                on(
                    &[&granted[..], &[grant("edge", "web").with("metadata: {name: new}")]].concat(),
                    delete(&granted[2]),
                ),
            ),
        ],
    );
}

#[test]
fn the_fix_is_the_one_edit_that_the_facts_point_to() {
    let web = |ports: &str| selector_service().labelled("app", "web").with(&format!("spec: {{ports: [{ports}]}}"));
    let (plain, front) = (web("{name: http, port: 80, targetPort: 8080}"), |port: &str| {
        ingress("web", port).with("spec: {ingressClassName: traefik}")
    });
    let other = |name: &str| web("{name: ui, port: 9090}").with(&format!("metadata: {{name: {name}}}"));
    let alias = || service().labelled("app", "web").with("spec: {type: ExternalName, externalName: db.example}");
    let scraper = || crate::fixtures::monitor("http");
    table(
        RuleId::BrokenReference,
        &[
            (Warning, "give port 8080 of Service web the name http", state(&[web("{port: 8080}"), scraper()])),
            (
                Warning,
                "same change that of Endpoints web",
                state(&[web("{port: 8080}").with("spec: {selector: null}"), endpoints(&[A]), scraper()]),
            ),
            (Critical, "port to the number 8080", state(&[web("{port: 8080}"), front("name: http")])),
            (Critical, "at Service web-ui", state(&[plain.clone(), other("web-ui"), front("number: 9090")])),
            (Critical, "port to 80", state(&[plain.clone(), other("shop-ui"), front("number: 9090")])),
            (Critical, "port to 80", state(&[plain.clone(), other("web-a"), other("web-b"), front("number: 9090")])),
            (
                Critical,
                "port to 80",
                state(&[plain.clone(), other("web-ui").with("spec: {ports: [{port: 8080}]}"), front("number: 8080")]),
            ),
            (
                Warning,
                "ExternalName and has none, so its host is not scraped; write Endpoints",
                state(&[alias(), scraper()]),
            ),
            (
                Warning,
                "write an EndpointSlice",
                files(&[alias(), scraper().with("spec: {serviceDiscoveryRole: EndpointSlice}")]),
            ),
        ],
        &[
            ("somebody has written Endpoints", state(&[alias(), scraper(), endpoints(&[A])])),
            ("they may come next", on(&[scraper()], create(&alias()))),
            ("the monitor is for another Service", state(&[alias(), scraper(), plain.with("metadata: {name: app}")])),
        ],
    );
}

#[test]
fn other_routers_and_rollouts() {
    let with =
        |api_version: &str, kind: &str, spec: &str| state(&[healthy(), object(api_version, kind, "front", spec)]);
    let traefik = |backend: &str| {
        with("traefik.io/v1alpha1", "IngressRoute", &format!("routes: [{{services: [{{{backend}}}]}}]"))
    };
    let istio =
        |route: &str| with("networking.istio.io/v1beta1", "VirtualService", &format!("http: [{{route: [{route}]}}]"));
    let openshift = |port: &str| {
        with("route.openshift.io/v1", "Route", &format!("to: {{name: web}}, port: {{targetPort: {port}}}"))
    };
    let gateway = |kind: &str, rule: &str| with("gateway.networking.k8s.io/v1", kind, &format!("rules: [{{{rule}}}]"));
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "shop", "strategy: {blueGreen: {activeService: web}}");
    let stranger = object(
        "traefik.io/v1alpha1",
        "IngressRoute",
        "front",
        "routes: [{services: [{name: web, namespace: shop, port: 81}]}]",
    )
    .with("metadata: {namespace: edge}");
    table(
        RuleId::BrokenReference,
        &[
            (Critical, "IngressRoute front needs port 8080", traefik("name: web, port: 8080")),
            (
                Critical,
                "IngressRouteTCP front",
                with(
                    "traefik.containo.us/v1alpha1",
                    "IngressRouteTCP",
                    "routes: [{services: [{name: web-2, port: 80}]}]",
                ),
            ),
            (Critical, "which lacks it", on(&[healthy()], create(&stranger))),
            (Critical, "port 81", istio("{destination: {host: web.shop.svc.cluster.local, port: {number: 81}}}")),
            (Critical, "Service web-2", istio("{destination: {host: web-2}, weight: 0}")),
            (
                Critical,
                "port 80 on the pods of Service web, which has only targetPort 8080 (named http)",
                openshift("80"),
            ),
            (Critical, "port www", openshift("www")),
            (Critical, "port 80/UDP", gateway("UDPRoute", "backendRefs: [{name: web, port: 80}]")),
            (
                Critical,
                "Service web-2",
                gateway("HTTPRoute", "filters: [{requestMirror: {backendRef: {name: web-2, port: 80}}}]"),
            ),
            (Critical, "rolls out nothing", on(&[healthy(), rollout.clone()], delete(&healthy()))),
        ],
        &[
            ("by name", traefik("name: web, port: http")),
            ("a TraefikService", traefik("name: db, kind: TraefikService")),
            ("another provider", traefik("name: api@internal")),
            ("a ServiceEntry", istio("{destination: {host: db.shop}}")),
            ("no share", istio("{destination: {host: db}}, {destination: {host: web}, weight: 100}")),
            ("the pods' number", openshift("8080")),
            ("as a string", openshift("'8080'")),
            ("the Service comes with the Rollout", on(&[], create(&rollout))),
        ],
    );
}
