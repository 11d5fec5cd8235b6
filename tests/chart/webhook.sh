# shellcheck shell=bash disable=SC2154
# The defaults, and the values that configure sliceguard itself.

check_defaults() {
  helm lint --strict --quiet "$chart" || fail "lint"
  helm lint --strict --quiet "$chart" --values "$chart/values-strict.yaml" || fail "lint with values-strict.yaml"
  render
  same "two renders differ" "$(<"$work/rendered")" "$(template)"
  same "a render holds a key, or a hook that is no test" "" "$(grep -E 'BEGIN|LS0tLS1CRUdJT|helm.sh/hook:' "$work/rendered" | grep -v 'hook: test$')"
  holds 'kinds == {"ServiceAccount", "Secret", "ConfigMap", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
      "Service", "Deployment", "PodDisruptionBudget", "ValidatingWebhookConfiguration"}' \
    '{o.metadata.name | some o in objects; not o in the} == set()' \
    'the.Secret.type == "Opaque"; not the.Secret.data' \
    'every hook in hooks { not hook.clientConfig.caBundle; hook.failurePolicy == "Ignore"; hook.timeoutSeconds == 3 }' \
    'validating[0].namespaceSelector.matchExpressions[0].values == ["kube-system", "kube-node-lease", "guard"]' \
    '{rule.resourceNames | some rule in writes} == {["sliceguard"], ["sliceguard-tls"]}' \
    '{rule.resources | some rule in writes; not rule.resourceNames} == {["events"]}' \
    'the.Deployment.spec.replicas == 2; the.Deployment.spec.strategy.rollingUpdate.maxUnavailable == 0' \
    '{"--tls-secret=guard/sliceguard-tls", "--tls-name=sliceguard.guard.svc", "--tls-lifetime=365d"} - args == set()' \
    '[volume.name | some volume in pod.volumes] == ["config"]' \
    'container.resources == {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "384Mi"}}' \
    'pod.securityContext.runAsUser == 65532; pod.terminationGracePeriodSeconds == 20'
  holds "container.image == \"sliceguard:$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml | head -1)\""
  release=edge render
  holds '{o.metadata.name | some o in objects} == {"edge-sliceguard", "edge-sliceguard-tls"}'
  render --set fullnameOverride=gate
  holds '{o.metadata.name | some o in objects} == {"gate", "gate-tls"}'
}

check_config() {
  local checksum='the.Deployment.spec.template.metadata.annotations["checksum/config"]' before
  render
  before=$(query "$checksum")
  printf 'config: {mode: off, rules: {no-backends: off, missing-mirror: deny}}\nglobal: {any: thing}\n' >"$work/off.yaml"
  render --values "$work/off.yaml"
  holds 'config.mode == "off"; config.rules == {"no-backends": "off", "missing-mirror": "deny"}' \
    "$checksum != \"$before\""
  holds 'not "help" in object.keys(config); not "controllers" in object.keys(config)'
  render --set config.help=https://wiki.example/net,config.controllers.mirroring=false,config.rules.stale-mirror=off
  holds 'config.help == "https://wiki.example/net"; config.controllers == {"endpoints": true, "mirroring": false}'
  holds 'not "proxy" in object.keys(config)'
  render --set config.proxy=kube-proxy
  holds 'config.proxy == "kube-proxy"'
  render --values "$chart/values-strict.yaml"
  holds 'config.rules == {"endpoints-deprecated": "deny", "skip-mirror-required": "deny"}' \
    'config.overrides == {"namespaceLabel": false, "annotation": false}' \
    'config.neverDenyLabels == []; config.restoreLabels == []'
  render --values "$chart/values-strict.yaml" --set config.rules.endpoints-deprecated=null
  holds 'config.rules == {"skip-mirror-required": "deny"}'
  render --set 'config.exempt.users={ci.bot:*,admin},config.exempt.groups={ops},config.exempt.namespaces={dev-*}'
  holds 'every hook in hooks { count(hook.matchConditions) == 5 }' \
    'pattern := json.unmarshal(trim(trim_prefix(validating[0].matchConditions[2].expression, "!request.userInfo.username.matches"), "()"))
      [regex.match(pattern, user) | some user in ["ci.bot:eu", "admin", "cixbot:eu", "admins"]] == [true, true, false, false]'
}

check_webhooks() {
  render --set failurePolicy=Fail,mutation.enabled=true,timeoutSeconds=2
  holds '{hook.name: hook.failurePolicy | some hook in hooks} ==
      {"validate.sliceguard.io": "Fail", "kube-system.sliceguard.io": "Ignore", "workloads.sliceguard.io": "Ignore",
       "mutate.sliceguard.io": "Fail"}' \
    'every hook in hooks { hook.timeoutSeconds == 2; hook.matchConditions == validating[0].matchConditions }' \
    '{rule.resources[0]: rule.operations | some rule in mutating[0].rules} ==
      {"endpoints": ["CREATE", "UPDATE"], "endpointslices": ["CREATE"]}' \
    'mutating[0].namespaceSelector == validating[0].namespaceSelector; mutating[0].clientConfig.service.path == "/mutate"' \
    '"--mutating-configuration=sliceguard" in args; "mutatingwebhookconfigurations" in writes[_].resources'
  render --set checkKubeSystem=false,aks.disableAdmissionsEnforcer=true,webhookAnnotations.team=net
  holds '[hook.name | some hook in hooks] == ["validate.sliceguard.io", "workloads.sliceguard.io"]' \
    'every hook in hooks { hook.namespaceSelector == validating[0].namespaceSelector }' \
    'the.ValidatingWebhookConfiguration.metadata.annotations == {"admissions.enforcer/disabled": "true", "team": "net"}'
}

check_workloads() {
  local workloads='{"deployments", "statefulsets", "daemonsets", "rollouts"}' monitors='{"servicemonitors", "vmservicescrapes"}'
  local routes='{"ingresses", "httproutes", "grpcroutes", "tlsroutes", "tcproutes", "udproutes", "referencegrants",
    "ingressroutes", "ingressroutetcps", "ingressrouteudps", "virtualservices", "routes"}' values
  render
  holds "sent == $workloads | $routes | $monitors" \
    '[rule.resources | some rule in validating[2].rules; rule.operations != ["CREATE", "UPDATE"]] == [["referencegrants"]]'
  render --set rbac.readPods=false
  holds "sent == $routes | $monitors"
  render --set rbac.readRoutes=false
  holds "sent == $workloads | $monitors"
  render --set rbac.readMonitors=false
  holds "sent == $workloads | $routes"
  for values in checkWorkloads=false rbac.readPods=false,rbac.readRoutes=false,rbac.readMonitors=false; do
    render --set "$values"
    holds '[hook.name | some hook in hooks] == ["validate.sliceguard.io", "kube-system.sliceguard.io"]'
  done
}

check_certificates() {
  local ca=$work/tls/ca.crt bundle supplied=(--set 'tls.mode=secret,tls.secretName=mine')
  bundle=$(base64 -w0 "$ca")
  render "${supplied[@]}" --set-file "tls.caBundle=$ca" --set mutation.enabled=true
  holds "count(hooks) == 4; every hook in hooks { hook.clientConfig.caBundle == \"$bundle\" }" \
    '{rule.resources | some rule in writes} == {["events"]}; not "Secret" in kinds; pod.volumes[1].secret.secretName == "mine"' \
    '"--tls-key=/etc/sliceguard/tls/tls.key" in args; container.volumeMounts[1].mountPath == "/etc/sliceguard/tls"' \
    'every mount in container.volumeMounts { not mount.subPath }'
  render "${supplied[@]}" --set "tls.caBundle=$bundle"
  holds "validating[0].clientConfig.caBundle == \"$bundle\""
  render "${supplied[@]}" --set 'webhookAnnotations.cert-manager\.io/inject-ca-from-secret=guard/mine'
  holds 'not validating[0].clientConfig.caBundle'

  render --set tls.mode=cert-manager,tls.lifetime=90d
  holds 'the.Certificate.spec.dnsNames == ["sliceguard.guard.svc"]; the.Certificate.spec.duration == "2160h0m0s"' \
    '{rule.resources | some rule in writes} == {["events"]}; not "Secret" in kinds; pod.volumes[1].secret.secretName == the.Certificate.spec.secretName' \
    'the.ValidatingWebhookConfiguration.metadata.annotations["cert-manager.io/inject-ca-from"] == "guard/sliceguard"' \
    'some ca in objects; ca.spec.isCA; ca.spec.secretName == the.Issuer.spec.ca.secretName'
  render --set tls.mode=cert-manager,tls.issuerRef.name=corp,tls.issuerRef.kind=ClusterIssuer
  holds 'the.Certificate.spec.issuerRef == {"name": "corp", "kind": "ClusterIssuer"}; not "Issuer" in kinds'

  render --set-file "tls.client.ca=$ca" --set 'tls.client.names={a,b}'
  holds '{"--client-ca=/etc/sliceguard/client-ca/ca.crt", "--client-name=a", "--client-name=b"} - args == set()' \
    "pod.volumes[1].configMap.name == \"sliceguard\"; base64.encode(the.ConfigMap.data[\"ca.crt\"]) == \"$bundle\""
  render --set tls.client.caConfigMap=theirs
  holds 'pod.volumes[1].configMap.name == "theirs"; container.volumeMounts[1].mountPath == "/etc/sliceguard/client-ca"'

  refuses "needs tls.secretName" --set tls.mode=secret
  refuses "needs tls.caBundle" "${supplied[@]}"
  refuses "and no key" "${supplied[@]}" --set-file "tls.caBundle=$work/tls/tls.key"
  refuses "must hold PEM" "${supplied[@]}" --set tls.caBundle=ca.crt
  refuses "only for tls.mode=secret" --set-file "tls.caBundle=$ca"
  refuses "only for tls.mode=cert-manager" --set tls.issuerRef.name=corp
  refuses "at least 1h" --set tls.mode=cert-manager,tls.lifetime=90s
  refuses "tls.client.names needs" --set 'tls.client.names={a}'
  refuses "only one of" --set-file "tls.client.ca=$ca" --set tls.client.caConfigMap=theirs
}

check_pod() {
  local digest
  digest=sha256:$(printf '%064d' 0)
  render --set hostNetwork=true,ports.webhook=9443,ports.admin=9080,openshift.assignedUIDs=true,shutdownDelay=1500ms \
    --set image.repository=registry.example/guard,image.tag=v2,replicaCount=3,log.format=text,log.level=debug \
    --set networkPolicy.enabled=true --set-json 'networkPolicy.adminFrom=[{"podSelector": {}}]'
  holds 'pod.hostNetwork; [port.containerPort | some port in container.ports] == [9443, 9080]' \
    '{"--listen=:9443", "--admin-listen=:9080", "--log-format=text", "--log-level=debug"} - args == set()' \
    'pod.securityContext.runAsNonRoot; not pod.securityContext.runAsUser; not pod.securityContext.runAsGroup' \
    '"--shutdown-delay=1500ms" in args; pod.terminationGracePeriodSeconds == 17' \
    'container.image == "registry.example/guard:v2"; the.Deployment.spec.replicas == 3' \
    'the.NetworkPolicy.spec.ingress == [{"ports": [{"protocol": "TCP", "port": 9443}]},
      {"ports": [{"protocol": "TCP", "port": 9080}], "from": [{"podSelector": {}}]}]'
  render --set "image.digest=$digest,image.pullPolicy=Never,imagePullSecrets[0].name=pull,priorityClassName=high" \
    --set 'nodeSelector.pool=a,tolerations[0].operator=Exists,topologySpreadConstraints[0].topologyKey=rack' \
    --set 'podLabels.team=net,podLabels.app\.kubernetes\.io/name=other,podAnnotations.note=hi' \
    --set-json 'affinity={"nodeAffinity": {}}'
  holds "container.image == \"sliceguard@$digest\"; container.imagePullPolicy == \"Never\"" \
    'pod.imagePullSecrets == [{"name": "pull"}]; pod.priorityClassName == "high"; pod.nodeSelector == {"pool": "a"}' \
    'pod.tolerations == [{"operator": "Exists"}]; pod.affinity == {"nodeAffinity": {}}' \
    'pod.topologySpreadConstraints == [{"topologyKey": "rack"}]' \
    'meta := the.Deployment.spec.template.metadata; meta.labels.team == "net"; meta.annotations.note == "hi"
      object.subset(meta.labels, the.Service.spec.selector)'
  refuses "the kubelet has 10250" --set hostNetwork=true
  refuses "must differ" --set ports.admin=10250
  refuses "from 1024 up" --set hostNetwork=true,ports.webhook=443
  refuses "between 10s and 3650d" --set tls.lifetime=3651d
  refuses "between 10s and 3650d" --set tls.lifetime=9s
  refuses "at most 60m" --set shutdownDelay=61m
  render --set ports.webhook=443,tls.lifetime=3650d,shutdownDelay=60m
  holds 'pod.securityContext.sysctls[0].name == "net.ipv4.ip_unprivileged_port_start"'
}

check_schema() {
  refuses failurPolicy --set failurPolicy=Fail
  refuses failurePolicy --set failurePolicy=fail
  refuses replicaCount --set replicaCount=two
  refuses timeoutSeconds --set timeoutSeconds=10
  refuses enable --set mutation.enable=true
  refuses mode --set config.mode=loud
  refuses mode --set config.mode=true
  refuses orphan-slice --set config.rules.orphan-slice=deny
  refuses orphaned-slice --set config.rules.orphaned-slice=block
  refuses users --set config.exempt.users=admin
  refuses skipmirror --set config.mutation.skipmirror=true
  refuses neverDenyLabels --set 'config.neverDenyLabels={a != b}'
  refuses mode --set tls.mode=certmanager
  refuses lifetime --set tls.lifetime=1y
  refuses shutdownDelay --set shutdownDelay=5
  refuses webhook --set ports.webhook=70000
  refuses limit --set resources.limit.memory=1Gi
  refuses "1.30" --kube-version 1.29.9
}
