//! The file in a team's folder that says who is in the team.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tokio::fs;

const FILE: &str = "roster.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Roster {
    lead: String,
    members: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    name: String,
    #[serde(rename = "isActive", skip_serializing_if = "Option::is_none")]
    is_active: Option<bool>,
}

impl Roster {
    pub(crate) async fn read(folder: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(folder.join(FILE)).await?)?)
    }

    pub(crate) async fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(FILE), serde_json::to_vec_pretty(self)?).await
    }

    /// A member who is not marked counts as active, since that is the safe guess before a delete.
    pub(crate) fn active_besides_lead(&self) -> Vec<&str> {
        let active = self.members.iter().filter(|member| member.is_active != Some(false));
        active.map(|member| member.name.as_str()).filter(|name| *name != self.lead).collect()
    }

    pub(crate) fn mark_idle(&mut self, name: &str) {
        for member in self.members.iter_mut().filter(|member| member.name == name) {
            member.is_active = Some(false);
        }
    }
}
