//! Manifests with slices in place of Endpoints.

mod trial;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use crate::index::{Index, Lookup, Overlay};
use crate::manifest::{
    self, Elsewhere, Entry, File, Location, Member, Problem, Replacements, Rewritten, Set, Unit, Unknowns,
};
use crate::migration::slices::{self, metadata};
use crate::model::text::shown;
use crate::model::{Endpoints, Group, Kind, KubernetesVersion, Purpose, Service, SkipMirror, Slice, Text, keys};
use crate::traffic;

pub struct Options<'a> {
    pub keep_endpoints: bool,
    pub ignores_possible_readers: bool,
    /// The slices' `managed-by` label.
    pub manager: &'a str,
    /// The files are to be saved, not printed as one stream.
    pub in_place: bool,
    /// With none, the API server may be one that reads Endpoints.
    pub version: Option<KubernetesVersion>,
}

#[derive(Debug, Default)]
pub struct Conversion<'a> {
    /// Every file that holds objects, changed or not.
    pub files: Vec<Rewritten<'a>>,
    /// How many Endpoints were replaced, and how many stay beside their slices.
    pub replaced: usize,
    pub kept: usize,
    pub notes: Vec<String>,
}

/// What the other manifests mean for one Endpoints manifest, in every application that has it.
#[derive(Debug, Default)]
struct ConversionPlan<'a> {
    reason_to_leave: Option<(&'a Location, String)>,
    /// Who reads the Endpoints, and how to move that reader.
    reason_to_keep: Option<String>,
    /// The names of the slices beside it.
    taken: Vec<Arc<HashSet<&'a str>>>,
}

impl ConversionPlan<'_> {
    fn note_if_left(&self, name: &str) -> Option<String> {
        let (location, reason) = self.reason_to_leave.as_ref()?;
        Some(location.problem(format!("left Endpoints {} alone: {reason}", shown(name))).as_note())
    }
}

/// Converts everything, or nothing.
pub fn convert<'a>(set: &'a Set, options: &Options<'_>) -> Result<Conversion<'a>, Vec<Problem>> {
    let refusals: Vec<_> = set.omissions.errors().chain(&set.misspelt_endpoints).cloned().collect();
    if !refusals.is_empty() {
        return Err(refusals);
    }
    let mut plans = plans(set, options);
    let (mut conversion, mut errors) = (Conversion::default(), Vec::new());
    for file in &set.files {
        let mut plans = plans.remove(&Arc::as_ptr(file)).unwrap_or_default();
        plans.retain(|name, plan| {
            conversion.notes.extend(plan.note_if_left(name));
            plan.reason_to_leave.is_none()
        });
        match Rewritten::new(file, &plans, options.in_place, |entry, plan| conversion.replace(entry, plan, options)) {
            Ok(rewritten) => conversion.files.push(rewritten),
            Err(error) => errors.push(error),
        }
    }
    let outside = plans.into_values().flat_map(Replacements::into_plans);
    conversion.notes.extend(outside.filter_map(|(name, plan)| plan.note_if_left(&name)).collect::<BTreeSet<_>>());
    if errors.is_empty() { Ok(conversion) } else { Err(errors) }
}

fn plans<'a>(set: &'a Set, options: &Options<'_>) -> HashMap<*const File, Replacements<ConversionPlan<'a>>> {
    let mut plans = HashMap::<_, Replacements<ConversionPlan<'_>>>::new();
    let (units, elsewhere) = (manifest::units(None, set), set.elsewhere(false));
    let needs: Vec<_> = units.iter().map(|unit| needs(unit, &elsewhere, options)).collect();
    // Endpoints may be applied apart from their Service, or with another `-n`.
    let has_service = |unit: &Unit<'_>, name: &Text| unit.group(name).any(|member| member.key().0 == Kind::Service);
    let of_services =
        units.iter().zip(&needs).flat_map(|(unit, needs)| needs.iter().filter(|it| has_service(unit, it.0)));
    let of_services: HashMap<_, _> = of_services.collect();
    let unread_reader = set
        .omissions
        .iter()
        .find_map(|it| Some((it.may_hold(&[Purpose::Monitor, Purpose::Reader])?, &it.problem.file)));
    let mut candidates = Vec::new();
    for (unit, needs) in units.iter().zip(&needs) {
        let slices = unit.later.iter().filter(|member| member.key().0 == Kind::EndpointSlice);
        let taken = Arc::new(slices.map(|member| member.written_name()).collect::<HashSet<_>>());
        for member in &unit.later {
            let Some(endpoints) = member.version.object.as_endpoints() else { continue };
            let of_file = plans.entry(Arc::as_ptr(&member.location.file)).or_default();
            let plan = of_file.entry(&member.location, member.written_name()).or_default();
            match reason_to_leave(set, unit, member, endpoints) {
                Some(reason) => drop(plan.reason_to_leave.get_or_insert((&member.location, reason.into()))),
                None if member.inclusion.overlay.is_some() => candidates.push(*member),
                None => {}
            }
            let elsewhere = || of_services.get(&&member.group).copied().filter(|_| !has_service(unit, &member.group));
            let gluster = || {
                let user = set.gluster_user(&member.group).or_else(|| set.gluster_user(member.written_name()))?;
                Some(format!("{user} has a Gluster volume, which finds its servers through them"))
            };
            let unread = || {
                let (kind, file) = unread_reader.filter(|_| !options.ignores_possible_readers)?;
                Some(format!(
                    "a {kind} in {file} cannot be read, and may need them; if it does not, give --ignore-possible-readers"
                ))
            };
            let need = needs.get(&member.group).or_else(elsewhere).cloned().or_else(gluster).or_else(unread);
            plan.reason_to_keep = plan.reason_to_keep.take().or(need);
            plan.taken.push(Arc::clone(&taken));
        }
    }
    for (member, reason) in trial::objections(set, &candidates) {
        let of_file = plans.entry(Arc::as_ptr(&member.location.file)).or_default();
        let plan = of_file.entry(&member.location, member.written_name()).or_default();
        plan.reason_to_leave.get_or_insert((&member.location, reason));
    }
    plans
}

fn reason_to_leave(set: &Set, unit: &Unit<'_>, member: &Member, endpoints: &Endpoints) -> Option<&'static str> {
    let name: &Text = &member.group;
    let group = || unit.group(name).map(|member| &member.version.object);
    let has_selector = group().filter_map(|object| object.as_service()).any(Service::has_selector);
    let has_slice = group().filter_map(|object| object.as_slice()).any(Slice::is_hand_written);
    Some(match endpoints {
        Endpoints { lock: Some(_), .. } => "they are a leader lock, which a program rewrites as it runs",
        _ if endpoints.is_empty() => "they are empty, so something fills them at run time",
        _ if Group::is_of_api_server(unit.namespace, name) => "they are the API server's",
        _ if has_selector => "their Service has a selector, so its slices come from its pods",
        Endpoints { by_controller: true, .. } => {
            "the Endpoints controller made them from pods; if they were edited since, get them with --show-managed-fields"
        }
        Endpoints { skip_mirror: SkipMirror::True, .. } if has_slice => {
            "they have skip-mirror, and slices already; to convert them afresh, remove those slices"
        }
        _ if !member.location.file.is_input => "their file is outside the given paths",
        _ if set.flux_patches.covers(member.key()) => {
            "a Flux Kustomization patches them, and would not patch a slice; to convert them anyway, name this file alone"
        }
        _ if member.inclusion.unrendered.is_some() => {
            "their kustomization was not rendered, and may not treat a slice as it treats them; \
             to convert them anyway, name this file alone"
        }
        _ => return None,
    })
}

/// For each group of the unit that something needs the Endpoints of: who that is, and what to do about it.
fn needs<'a>(unit: &Unit<'a>, elsewhere: &Elsewhere, options: &Options<'_>) -> HashMap<&'a Text, String> {
    let (files, nothing, mut own) = (Index::unlisted(), Overlay::default(), Overlay::default());
    for write in unit.writes(files.view(), false).iter().filter(|write| write.neighbour().is_some()) {
        own.replace(write.object().key(""), write.new_object());
    }
    let (files, plain) = (files.view(), if unit.is_plain() { &elsewhere.for_plain_files } else { &nothing });
    let for_all = files.with(&elsewhere.for_all);
    let with_plain = for_all.with(plain);
    let view = with_plain.with(&own);
    let need = |group: &[&'a Member]| {
        let (name, service) = (&group[0].group, group.iter().find_map(|member| member.version.object.as_service()));
        let links = view.referrers(Lookup::of(unit.namespace, name, service));
        let readers = traffic::readers(&links, unit.namespace, service, options.version);
        let counts =
            |it: &traffic::Reader<'_>| it.is_certain || it.is_api_server() || !options.ignores_possible_readers;
        let reader = readers.filter(counts).min_by_key(|reader| !reader.is_certain)?;
        let (need, how) = (reader.need(), reader.how_to_move());
        let text = match reader.is_certain {
            _ if reader.is_api_server() => {
                format!(
                    "an API server before 1.34 needs them to call {reader}; for a later one, give --kubernetes-version"
                )
            }
            true => format!("{need}; {how}, and then delete them"),
            false => format!("{need}; if it does not, give --ignore-possible-readers"),
        };
        Some((name, text))
    };
    unit.later.chunk_by(|a, b| a.group == b.group).filter_map(need).collect()
}

/// The slices have stand-ins for the variables.
fn slices_of(entry: &Entry<'_>) -> Result<(Vec<EndpointSlice>, Box<Unknowns>), Problem> {
    let mut readable = entry.clone();
    let unknowns = Unknowns::take_from(&mut readable.value).unwrap_or_default();
    let name = shown(entry.metadata("name").unwrap_or_default());
    let slices = slices::slices(&readable.whole_endpoints()?);
    Ok((slices.map_err(|invalid| entry.problem(format!("Endpoints {name}: {invalid}")))?, unknowns))
}

fn as_written(slices: &[EndpointSlice], unknowns: &Unknowns) -> Vec<Value> {
    let mut objects: Vec<_> = slices.iter().map(|slice| json!(slice)).collect();
    for slice in &mut objects {
        unknowns.restore(slice);
    }
    objects
}

impl Conversion<'_> {
    fn replace(
        &mut self,
        entry: &Entry<'_>,
        plan: &ConversionPlan<'_>,
        options: &Options<'_>,
    ) -> Result<Vec<Value>, Problem> {
        let name = shown(entry.metadata("name").unwrap_or_default());
        let (slices, unknowns) = slices_of(entry)?;
        let mut names = slices.iter().filter_map(|slice| slice.metadata.name.as_deref());
        if let Some(taken) = names.find(|name| plan.taken.iter().any(|taken| taken.contains(name))) {
            let cause =
                format!("Endpoints {name}: there is a slice named {} already; rename or remove it", shown(taken));
            return Err(entry.problem(cause));
        }
        if let Some((text, family)) = unknowns.addresses().next() {
            let note = format!("{} is taken to be an {family} address; if it is not, correct addressType", shown(text));
            self.notes.push(entry.problem(note).as_note());
        }
        if slices::repeats_a_port_name(&slices) {
            let note = format!(
                "Endpoints {name} give an address two ports of one name, so the slices send that port's traffic to both"
            );
            self.notes.push(entry.problem(note).as_note());
        }
        let mut objects = as_written(&slices, &unknowns);
        for slice in &mut objects {
            slice["metadata"]["labels"][keys::MANAGED_BY] = options.manager.into();
        }
        if let Some(reason) = &plan.reason_to_keep {
            self.notes.push(entry.problem(format!("kept Endpoints {name} beside their slices: {reason}")).as_note());
        }
        if options.keep_endpoints || plan.reason_to_keep.is_some() {
            let mut kept = entry.value.clone();
            metadata::strip_server_made(&mut kept);
            json_patch::merge(&mut kept, &json!({"metadata": {"labels": {keys::SKIP_MIRROR: "true"}}}));
            objects.push(kept);
            self.kept += 1;
        } else {
            self.replaced += 1;
        }
        Ok(objects)
    }
}

#[cfg(test)]
mod tests;
