//! Which of an input's gaps bear on one Service, and what they put in doubt.

use std::sync::Arc;

use super::omissions::{Omission, OmissionKind};
use super::{Member, Unit};
use crate::model::{Fact, Facts, Gap, Kind, Purpose, Text, Write};

const MAKES_PODS: &[Purpose] = &[Purpose::Workload, Purpose::Pods];
/// One file that may explain a finding is as good as a hundred.
const MAX_NAMED: usize = 3;

fn doubting(gap: &Gap, facts: &[Fact]) -> Arc<Gap> {
    gap.clone().doubting(Facts::of(facts)).ordinary().into()
}

impl Unit<'_> {
    /// `writes` are those that concern the Service. The gaps of its workloads and referrers come with those objects.
    pub fn gaps(&self, name: &Text, writes: &[&Write], has_cluster: bool) -> Vec<Arc<Gap>> {
        let (group, omissions, mut gaps) = (self.group(name).collect::<Vec<_>>(), &self.set.omissions, Vec::new());
        let mut add = |found: &mut dyn Iterator<Item = &Omission>, facts: &[Fact]| {
            gaps.extend(found.take(MAX_NAMED).map(|it| doubting(&it.gap, facts)));
        };
        add(
            &mut omissions.mentioning([&**name]).filter(|it| it.may_hold(&[Purpose::Member]).is_some()),
            &[Fact::Absence],
        );
        if let Some(member) = group.first().filter(|it| it.version.object.as_service().is_some())
            && let Some(service) = member.version.object.as_service()
        {
            let named = omissions.mentioning(service.selector.pairs().map(|(_, value)| value));
            let beside = member.path().parent().into_iter().flat_map(|folder| omissions.at(folder));
            add(&mut named.chain(beside).filter(|it| it.may_hold(MAKES_PODS).is_some()), &[Fact::Selection]);
        }
        for deleted in
            writes.iter().filter(|write| write.new_object().is_none()).filter_map(|it| self.earlier_member(it.object()))
        {
            match deleted.key().0.purpose() {
                Purpose::Member => add(&mut self.may_have(deleted, &[Purpose::Member]), &[Fact::OtherObjects]),
                Purpose::Workload | Purpose::Pods => add(&mut self.may_have(deleted, MAKES_PODS), &[Fact::Selection]),
                _ => {}
            }
        }
        add(&mut omissions.mentioning([Kind::ReferenceGrant.name()]).filter(|_| name.is_empty()), &[Fact::Grants]);
        let objects: Vec<_> = group.iter().map(|member| &member.version.object).collect();
        for member in &group {
            gaps.extend(self.patch_of(member).map(|gap| doubting(gap, &[Fact::OtherObjects])));
            gaps.extend(
                member
                    .unknowns
                    .as_ref()
                    .map(|it| member.gap(" holds a variable").doubting(it.doubts(&objects, has_cluster)).into()),
            );
        }
        gaps.extend(self.releases.iter().take(MAX_NAMED).map(|it| doubting(&it.gap, &[Fact::NoOtherSource])));
        gaps
    }

    /// What may change the object before it is applied.
    pub(super) fn patch_of<'m>(&'m self, member: &'m Member) -> Option<&'m Arc<Gap>> {
        member
            .inclusion
            .unrendered
            .as_ref()
            .or_else(|| self.set.flux_patches.gap_of(self.set.stated(&member.namespace), member.key()))
    }

    /// The omissions that an object which seems to be deleted may still be in.
    fn may_have<'m>(&'m self, member: &'m Member, purposes: &'m [Purpose]) -> impl Iterator<Item = &'m Omission> {
        let omissions = &self.set.omissions;
        // What kustomize rendered before may be there still, under the name that it has in its file.
        let application = member.application().filter(|_| member.inclusion.overlay.is_some());
        let is_opaque = |it: &&Omission| {
            it.kind == OmissionKind::Template || (it.kind == OmissionKind::Error && it.holds.is_empty())
        };
        let in_place = omissions
            .at(member.path())
            .filter(is_opaque)
            .chain(application.into_iter().flat_map(|it| omissions.at(it)));
        let named = omissions.mentioning([member.written_name()]).filter(|it| it.may_hold(purposes).is_some());
        let unopened = omissions.unopened();
        in_place.chain(named).chain(unopened)
    }
}
