//! Events that are only supposed: those of a commit that is being planned, or of an open transaction.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skep_schemas::catalog::FileId;
use skep_schemas::events::{Digest, Event};
use skep_schemas::{Result, Version};

use crate::draft::SALT;
use crate::keys::{Key, Space};
use crate::projection::Rows;
use crate::view::Layer;
use crate::{Metastore, SideRecord, View, encode};

/// Uncommitted rows over some version. Their owner keeps them, so they outlive the process that holds the log.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "Spelt", try_from = "Spelt")]
pub struct Overlay(Vec<Arc<Layer>>);

/// Keys and values in hex.
type Spelt = Vec<(String, String)>;

impl From<Overlay> for Spelt {
    fn from(overlay: Overlay) -> Self {
        let rows = overlay.0.iter().flat_map(|layer| layer.iter());
        rows.map(|(key, value)| (hex::encode(key), hex::encode(value))).collect()
    }
}

impl TryFrom<Spelt> for Overlay {
    type Error = hex::FromHexError;

    fn try_from(rows: Spelt) -> Result<Self, Self::Error> {
        let rows = rows.into_iter().map(|(key, value)| Ok((Key(hex::decode(key)?), hex::decode(value)?)));
        Ok(Self(vec![Arc::new(rows.collect::<Result<_, Self::Error>>()?)]))
    }
}

impl Overlay {
    /// Puts `above` on top. Layers of like size are merged, which keeps them few and copies each row seldom.
    pub fn extend(&mut self, above: Overlay) {
        for mut top in above.0 {
            while let Some(mut below) = self.0.pop_if(|below| below.len() <= 2 * top.len()) {
                Arc::make_mut(&mut below).extend(Arc::unwrap_or_clone(top));
                top = below;
            }
            self.0.push(top);
        }
    }
}

/// A view, and the events that would follow it.
pub struct Sketch<'a> {
    pub(crate) before: View<'a>,
    /// The version that the events are supposed to have.
    pub(crate) next: Version,
    pub(crate) supposed: Layer,
}

impl Metastore {
    pub fn under<'a>(&'a self, version: Version, overlay: &'a Overlay) -> View<'a> {
        View { store: self, version, layers: overlay.0.iter().map(|layer| &**layer).collect() }
    }

    /// Unlike a draft's, this waits for no writer.
    pub fn sketch<'a>(&'a self, version: Version, overlay: &'a Overlay) -> Sketch<'a> {
        Sketch { before: self.under(version, overlay), next: Version(version.0 + 1), supposed: Layer::new() }
    }
}

impl Sketch<'_> {
    pub fn view(&self) -> View<'_> {
        View { layers: [&self.before.layers[..], &[&self.supposed]].concat(), ..self.before }
    }

    /// Without the supposed events.
    pub fn before(&self) -> &View<'_> {
        &self.before
    }

    pub fn suppose(&mut self, event: &Event) -> Result<()> {
        let rows = Rows::new(self.next).event(&self.view(), event)?;
        self.supposed.extend(rows.rows);
        Ok(())
    }

    pub fn suppose_record(&mut self, record: &SideRecord) {
        self.supposed.insert(Key::new(Space::Side).text(&record.digest.0), record.stored.clone());
    }

    pub fn suppose_source(&mut self, file: FileId, source: &impl Serialize) -> Result<()> {
        self.supposed.insert(Key::new(Space::Source).id(file.0), encode(source)?);
        Ok(())
    }

    pub fn into_overlay(self) -> Overlay {
        Overlay(vec![Arc::new(self.supposed)])
    }
}

impl View<'_> {
    /// The content of a side record, unless it has been erased.
    pub fn side_record(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        match self.supposed(&Key::new(Space::Side).text(&digest.0)) {
            Some(stored) => Ok(stored.get(SALT..).map(<[u8]>::to_vec)),
            None => self.store.side_record(digest),
        }
    }

    /// Where a file of a supposed event is, until its commit puts it in the store.
    pub fn source<T: DeserializeOwned>(&self, file: FileId) -> Result<Option<T>> {
        self.supposed(&Key::new(Space::Source).id(file.0)).map(crate::decode).transpose()
    }

    pub(crate) fn supposed(&self, key: &Key) -> Option<&[u8]> {
        self.layers.iter().rev().find_map(|layer| layer.get(key)).map(Vec::as_slice)
    }
}
