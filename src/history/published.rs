//! The releases that a channel has published. Listing them downloads none.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, bail};

use super::interface::Revision;
use super::releases::{Origin, Releases, release};
use crate::artifact::ProbedRepo;
use crate::artifact::release::{Conda, Github, Package, Release, Say, Tags, archive_stem};
use crate::llama::assets::{self, Channel, Wanted};
use crate::record::{Pair, one_line};

/// So many tags are asked about before an end of a range is given up on.
const MOST_TAGS_TRIED: usize = 6;

/// One way in which a build was packaged.
struct Offer {
    name: String,
    flavour: String,
    package: Package,
}

/// A channel has no release for this machine at an end of a range, or near it.
#[derive(Debug)]
pub struct NoRelease(String);

impl std::fmt::Display for NoRelease {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a channel lists without being asked about each build.
enum Listing {
    Github(Github, Tags),
    /// It holds each build's packages, the latest first.
    CondaForge(BTreeMap<u64, Vec<Offer>>),
}

/// The builds of one channel, as one cell needs them.
pub struct Catalogue<'a> {
    channel: Channel,
    listing: Listing,
    /// The builds that may have a release, oldest first. There is at least one.
    pub numbers: Vec<u64>,
    wanted: Wanted,
    say: Say<'a>,
}

impl<'a> Catalogue<'a> {
    /// `reach` has the oldest and the newest build that will be asked for, if they are known.
    pub fn of_github(github: Github, wanted: Wanted, reach: Pair<Option<u64>>, say: Say<'a>) -> Result<Self> {
        let tags = github.tags(reach, say)?;
        if let (Some(number), None) = (reach.older, tags.first_key_value()) {
            bail!("GitHub has no build near b{number}\nhint: check the number; `latest` names the newest build");
        }
        if tags.is_empty() {
            bail!("{} lists no tag of a build\nhint: check GITHUB_API_URL, or unset it", github.api);
        }
        let numbers = tags.keys().copied().collect();
        Ok(Self { channel: Channel::Github, listing: Listing::Github(github, tags), numbers, wanted, say })
    }

    pub fn of_conda_forge(wanted: Wanted, say: Say<'a>) -> Result<Self> {
        let mut builds = Conda::find(wanted.target.as_ref())?.builds()?;
        builds.sort_by(|a, b| (b.build_number, &b.build).cmp(&(a.build_number, &a.build)));
        let mut offers: BTreeMap<u64, Vec<Offer>> = BTreeMap::new();
        for build in builds {
            let (name, flavour) = (one_line(&build.build), one_line(&assets::conda_flavour(&build.build)));
            if let Some(number) = build.number()
                && wanted.rank(&name, &flavour).is_some()
            {
                let package = Package::Conda { version: build.version, build: build.build };
                offers.entry(number).or_default().push(Offer { name, flavour, package });
            }
        }
        if offers.is_empty() {
            bail!(
                "conda-forge has no llama.cpp for {wanted}\n\
                 hint: choose another --backend, name a build string with --asset, or use --releases github"
            );
        }
        let numbers = offers.keys().copied().collect();
        Ok(Self { channel: Channel::CondaForge, listing: Listing::CondaForge(offers), numbers, wanted, say })
    }

    /// The newest build that has a release for this machine.
    pub fn latest(&self) -> Result<u64> {
        self.end(None, self.numbers.iter().copied().rev())
    }

    /// The releases from one build to another. An end with no release moves outwards, so that the range holds it.
    pub fn between(self, ends: Pair<Option<u64>>, clone: Option<Rc<ProbedRepo>>) -> Result<Releases> {
        if let (Some(older), Some(newer)) = (ends.older, ends.newer)
            && older > newer
        {
            bail!("the ends are swapped: b{older} is newer than b{newer}\nhint: give the older build first");
        }
        let all = self.numbers.iter().copied();
        let first = match ends.older {
            Some(asked) => self.end(Some(asked), all.clone().rev().filter(|number| *number <= asked))?,
            None => self.end(None, all.clone())?,
        };
        let last = match ends.newer {
            Some(asked) => self.end(Some(asked), all.clone().filter(|number| *number >= asked))?,
            None => self.latest()?,
        };
        let numbers: Vec<u64> = all.filter(|number| (first..=last).contains(number)).collect();
        if numbers.is_empty() {
            bail!("the ends are swapped: b{first} is newer than b{last}\nhint: give the older build first");
        }
        let mut revisions = Vec::new();
        let mut rest = &numbers[..];
        while !rest.is_empty() {
            let (flavour, count) = self.first_stretch(rest)?;
            (self.say)(&format!("using {}'s {flavour} from b{} to b{}", self.channel, rest[0], rest[count - 1]));
            revisions.extend(rest[..count].iter().filter_map(|number| self.revision(*number, &flavour, true)));
            rest = &rest[count..];
        }
        let origin = match self.listing {
            Listing::Github(github, tags) => Origin::Github(github, tags),
            Listing::CondaForge(_) => Origin::CondaForge,
        };
        Ok(Releases::new(revisions, origin, clone))
    }

    /// Exactly these builds, in one flavour if they have one in common. They compare whatever their flavours are.
    pub fn exactly(&self, numbers: &[u64]) -> Result<Vec<Revision>> {
        let mut offered = Vec::new();
        for number in numbers {
            self.end(Some(*number), self.numbers.iter().copied().filter(|listed| listed == number))?;
            offered.push(self.flavours(*number)?);
        }
        let mut revisions = Vec::new();
        let common = offered.iter().flatten().find(|flavour| offered.iter().all(|own| own.contains(flavour)));
        for (number, own) in numbers.iter().zip(&offered) {
            let flavour = common.unwrap_or(&own[0]);
            let caveat = if common.is_some() { "" } else { "; the other side has another toolchain" };
            (self.say)(&format!("using {}'s {flavour} for b{number}{caveat}", self.channel));
            revisions.extend(self.revision(*number, flavour, false));
        }
        Ok(revisions)
    }

    /// The first of `candidates` that has a release for this machine.
    fn end(&self, asked: Option<u64>, candidates: impl Iterator<Item = u64>) -> Result<u64> {
        let (channel, wanted) = (self.channel, &self.wanted);
        let mut tried = Vec::new();
        for number in candidates.take(MOST_TAGS_TRIED) {
            if self.flavours(number)?.is_empty() {
                tried.push(number);
                continue;
            }
            if let Some(asked) = asked
                && asked != number
            {
                (self.say)(&format!("b{asked} has no release for {wanted}, so b{number} stands in for it"));
            }
            return Ok(number);
        }
        let ends = Pair::ends_of(&self.numbers);
        let mut hint = format!("the builds that it lists here go from b{} to b{}, with gaps", ends.older, ends.newer);
        if let (Listing::Github(github, _), Some(number)) = (&self.listing, tried.first()) {
            let listed = github.assets(&format!("b{number}"), &|_| true, self.say)?;
            let flavours: Vec<String> = listed.iter().filter_map(|asset| assets::flavour(&asset.name)).collect();
            if !flavours.is_empty() {
                hint = format!("choose another build, or one of b{number}'s with --asset: {}", flavours.join(", "));
            }
        }
        let name = asked.or(tried.first().copied()).unwrap_or_default();
        bail!(NoRelease(format!("{channel} has no release of b{name} for {wanted}\nhint: {hint}")))
    }

    /// The flavours of a build that will do, the best first. On GitHub this costs one request.
    fn flavours(&self, number: u64) -> Result<Vec<String>> {
        let mut ranked = Vec::new();
        match &self.listing {
            Listing::Github(github, _) => {
                let rank = |name: &str| {
                    archive_stem(name)?;
                    let flavour = assets::flavour(name)?;
                    Some((self.wanted.rank(name, &flavour)?, flavour))
                };
                let listed = github.assets(&format!("b{number}"), &|asset| rank(&asset.name).is_some(), self.say)?;
                ranked.extend(listed.iter().filter_map(|asset| rank(&asset.name)));
            }
            Listing::CondaForge(offers) => {
                for Offer { name, flavour, .. } in offers.get(&number).into_iter().flatten() {
                    ranked.extend(self.wanted.rank(name, flavour).map(|rank| (rank, flavour.clone())));
                }
            }
        }
        ranked.sort();
        Ok(ranked.into_iter().map(|(_, flavour)| flavour).collect())
    }

    /// The flavour that `numbers` start with, and for how many of them it lasts. Both ends must have a release.
    ///
    /// A flavour that both ends have is taken to last. Otherwise its end is found by halving.
    fn first_stretch(&self, numbers: &[u64]) -> Result<(String, usize)> {
        let at_ends = Pair { older: self.flavours(numbers[0])?, newer: self.flavours(numbers[numbers.len() - 1])? };
        if let Some(common) = at_ends.older.iter().find(|flavour| at_ends.newer.contains(flavour)) {
            return Ok((common.clone(), numbers.len()));
        }
        let Some(flavour) = at_ends.older.into_iter().next() else {
            bail!("the release of b{} has gone\nhint: run the same command again", numbers[0]);
        };
        let mut first_without = numbers.len() - 1;
        let mut unknown: Vec<usize> = (1..first_without).collect();
        while !unknown.is_empty() {
            let middle = unknown.len() / 2;
            let offered = self.flavours(numbers[unknown[middle]])?;
            if offered.is_empty() {
                unknown.remove(middle);
            } else if offered.contains(&flavour) {
                unknown.drain(..=middle);
            } else {
                first_without = unknown[middle];
                unknown.truncate(middle);
            }
        }
        Ok((flavour, first_without))
    }

    /// `None` if the build is known to lack the flavour.
    fn revision(&self, number: u64, flavour: &str, has_seams: bool) -> Option<Revision> {
        let tag = format!("b{number}");
        let package = match &self.listing {
            Listing::Github(github, _) => {
                Package::Github { api: github.api.clone(), tag: tag.clone(), flavour: flavour.to_owned() }
            }
            Listing::CondaForge(offers) => {
                offers.get(&number)?.iter().find(|offer| offer.flavour == flavour)?.package.clone()
            }
        };
        let fingerprint = package.key();
        Some(release(&tag, number, fingerprint, Release { package, flavour: has_seams.then(|| flavour.to_owned()) }))
    }
}
