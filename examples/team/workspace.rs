//! The state that the tools share.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tokio::sync::Mutex;

use super::jobs::{Job, Status};
use super::roster::Roster;

pub(crate) type Shared = Arc<Mutex<Workspace>>;

pub(crate) struct Workspace {
    pub(crate) jobs: Vec<Job>,
    /// The current team's folder.
    pub(crate) team: Option<PathBuf>,
}

impl Workspace {
    /// A team under `parent` with one finished job, and two members still at work.
    pub(crate) async fn busy(parent: &Path) -> io::Result<Shared> {
        let folder = parent.join("release");
        tokio::fs::create_dir(&folder).await?;
        let roster: Roster = serde_json::from_value(json!({ "lead": "lead", "members": [
            { "name": "lead", "isActive": true },
            { "name": "builder" },
            { "name": "tester", "isActive": true },
            { "name": "writer", "isActive": false },
        ] }))?;
        roster.write(&folder).await?;

        let mut fetch = Job::start("1", "Fetch the sources", "true", &[])?;
        fetch.process.wait().await?;
        let jobs = vec![
            fetch,
            Job::start("2", "Build", "sleep", &["600"])?.owned_by("builder").after(&["1"]),
            Job::start("3", "Test", "sleep", &["600"])?.owned_by("tester").after(&["1", "2"]),
        ];
        Ok(Arc::new(Mutex::new(Self { jobs, team: Some(folder) })))
    }

    pub(crate) fn finished_ids(&mut self) -> io::Result<HashSet<String>> {
        let mut ids = HashSet::new();
        for job in &mut self.jobs {
            if job.status()? != Status::Running {
                ids.insert(job.id.clone());
            }
        }
        Ok(ids)
    }

    /// Marks `member` as idle in the roster, unless they have another job running.
    pub(crate) async fn release(&mut self, member: &str) -> io::Result<()> {
        let finished = self.finished_ids()?;
        let mut owned = self.jobs.iter().filter(|job| job.owner.as_deref() == Some(member));
        let is_idle = owned.all(|job| finished.contains(&job.id));
        if let Some(folder) = self.team.as_ref().filter(|_| is_idle) {
            let mut roster = Roster::read(folder).await?;
            roster.mark_idle(member);
            roster.write(folder).await?;
        }
        Ok(())
    }
}
