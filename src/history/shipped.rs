//! Turns the version of a product into the llama.cpp that it ships, as the product's own repository says.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::project::{Project, Range};
use crate::llama::products::{self, HOW_TO_FIND_THE_BUILD, PRODUCTS, Pin, Product, ProductVersion};
use crate::record::{Pair, one_line};
use crate::system::git::{self, Repo, Version};

/// The first build or commit that one of `product`'s pins holds.
fn pinned(
    product: &Product,
    text_at: impl Fn(&str) -> Result<Option<String>>,
    submodule_at: impl Fn(&str) -> Result<Option<String>>,
) -> Result<Option<String>> {
    for pin in product.pins {
        let value = match pin {
            Pin::Submodule(path) => submodule_at(path)?,
            Pin::Line(path, start) => text_at(path)?
                .and_then(|text| text.lines().find_map(|line| Some(line.strip_prefix(start)?.trim().to_owned()))),
        };
        // An older pin that lingers beside one that cannot be read is out of date.
        if let Some(value) = value {
            return Ok((git::is_hash(&value) || git::tag_number(&value).is_some()).then_some(value));
        }
    }
    Ok(None)
}

/// A product may have written one hash in two lengths.
fn are_same(Pair { older, newer }: Pair<&str>) -> bool {
    older == newer || (products::is_upstreams_commit(older) && (older.starts_with(newer) || newer.starts_with(older)))
}

/// The product that `repo` is a clone of.
fn product_of(repo: &Repo) -> Option<&'static Product> {
    let head = repo.snapshot(repo.resolve("HEAD").ok()?).ok()?;
    PRODUCTS.iter().find(|Product { marker: (path, text), .. }| {
        repo.read(&head, path).is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    })
}

impl Project<'_> {
    /// The ends of `range`, as [`Self::without_products`] gives them.
    pub(super) fn ends(&self, range: &Range) -> Result<Pair<Option<String>>> {
        self.without_products(range.ends().as_ref().map(Option::as_deref))
    }

    /// `text` as it is, unless it is the version of a product.
    pub(super) fn without_product(&self, text: &str) -> Result<String> {
        Ok(self.without_products(Pair { older: Some(text), newer: None })?.older.unwrap_or_default())
    }

    /// `texts`, with what a product ships in the place of its version. One name serves for both.
    pub(super) fn without_products(&self, texts: Pair<Option<&str>>) -> Result<Pair<Option<String>>> {
        let named = texts.map(|text| ProductVersion::read(git::bare(text?)));
        let product = named.older.as_ref().or(named.newer.as_ref()).map(|version| version.product);
        let versions = Pair::try_from_fn(|side| texts[side].map_or(Ok(None), |text| self.version_in(text, product)))?;
        let ends = Pair::try_from_fn(|side| match &versions[side] {
            Some(version) => self.meaning_of(version).map(Some),
            None => Ok(texts[side].map(String::from)),
        })?;
        if let Some(Pair { older, newer }) = versions.transpose()
            && older != newer
            && ends.as_ref().map(Option::as_deref).transpose().is_some_and(are_same)
        {
            bail!(
                "{older} and {newer} ship the same llama.cpp, so no commit of llama.cpp lies between them\n\
                 hint: report the change to {0}; to find its own commit, bisect a clone of {0} with --build-cmd and --run-cmd",
                newer.product.name
            );
        }
        Ok(ends)
    }

    /// A number alone is a version of the product that is named `beside` it, or whose clone this is.
    fn version_in(&self, text: &str, beside: Option<&'static Product>) -> Result<Option<ProductVersion>> {
        let text = git::bare(text);
        if let Some(product) = beside.or_else(|| self.product_at_hand(text))
            && let Some(version) = product.version(text)
        {
            return Ok(Some(version));
        }
        let has_build = Version::read(text).is_some_and(|version| version.build().is_some());
        if !products::is_mentioned(text) || has_build || self.repo().is_ok_and(|own| own.repo.has_reference(text)) {
            return Ok(None);
        }
        let version = ProductVersion::read(text);
        if version.is_none() && Version::read(text).is_none() && !self.is_path(text) {
            bail!(
                "it is not known which llama.cpp `{}` ships\n\
                 hint: {HOW_TO_FIND_THE_BUILD}. Only versions such as `ollama 0.5.7` and `llama-cpp-python 0.3.2` are looked up",
                one_line(text)
            );
        }
        Ok(version)
    }

    /// The product in whose clone llama.cpp is measured, if `text` may be a version of it.
    fn product_at_hand(&self, text: &str) -> Option<&'static Product> {
        PRODUCTS[0].version(text).filter(|_| self.measures_llama())?;
        self.in_clones(product_of)
    }

    /// The first answer from the user's repository, or else from the one in which they stand.
    fn in_clones<T>(&self, ask: impl Fn(&Repo) -> Option<T>) -> Option<T> {
        let of_own = self.repo().ok().and_then(|own| ask(&own.repo));
        of_own.or_else(|| ask(&Repo::open(Path::new(".")).ok()?))
    }

    fn meaning_of(&self, version: &ProductVersion) -> Result<String> {
        let product = version.product;
        // The user's own commands in the product's clone build the product itself.
        if !self.measures_llama() && self.repo().is_ok_and(|own| product_of(&own.repo) == Some(product)) {
            return Ok(version.reference.clone());
        }
        let shipped = self.shipped_by(version)?.with_context(|| {
            format!(
                "{}/{} has no {}, or does not record there which llama.cpp it ships\n\
                 hint: check the version, or {HOW_TO_FIND_THE_BUILD}",
                product.owner, product.name, version.reference
            )
        })?;
        (self.note)(&format!("{version} ships llama.cpp {shipped:.9}"));
        product.caveat.into_iter().for_each(&self.note);
        Ok(if git::is_hash(&shipped) { products::upstreams_commit(&shipped) } else { shipped })
    }

    /// A clone that has the version goes before GitHub.
    fn shipped_by(&self, version: &ProductVersion) -> Result<Option<String>> {
        let product = version.product;
        let in_clone = self.in_clones(|repo| {
            product_of(repo).filter(|own| *own == product)?;
            let files = repo.snapshot(repo.resolve(&version.reference).ok()?).ok()?;
            let text_at = |path: &str| Ok(repo.read(&files, path).map(|bytes| String::from_utf8_lossy(&bytes).into()));
            Some(pinned(product, text_at, |path| Ok(repo.submodule_at(&files, path).map(|id| id.to_string()))))
        });
        in_clone.unwrap_or_else(|| {
            let (github, say) = (self.github()?, &self.note);
            let text_at = |path: &str| github.text_in(version, path, say);
            let ask = || pinned(product, text_at, |path| github.submodule_in(version, path, say));
            github.once_for(version, ask).with_context(|| format!("cannot learn which llama.cpp {version} ships"))
        })
    }
}
