//! What `repair`, `migrate` and `cleanup` share: their flags, and printing a run as it goes.

use std::cell::{Cell, RefCell};
use std::io::IsTerminal as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::Notify;

use super::options::{ConfigSource, Connection, Output, ServiceArgs};
use super::{Exit, output, signals};
use crate::migration::plan::{Dependents, Outcome};
use crate::migration::run::{Ending, Progress, Run};
use crate::report;

/// Where there is no terminal for a bar, a line of progress is written for this many Services.
const SERVICES_PER_LINE: u64 = 100;

#[derive(Debug, clap::Args)]
pub struct Acting {
    #[command(flatten)]
    scope: ServiceArgs,
    /// Carry out the plan, rather than only print it
    #[arg(long)]
    apply: bool,
    /// Delete Endpoints even if something may read them, such as a ScrapeConfig or the prometheus.io/scrape annotation
    #[arg(long)]
    ignore_possible_readers: bool,
    /// Append what is changed or deleted to this file first [default: sliceguard-backup-TIME.yaml]
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// How long to wait for a controller or another run at each step
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    config: ConfigSource,
    #[command(flatten)]
    connection: Connection,
}

impl Acting {
    pub async fn run(&self, command: impl AsyncFnOnce(&mut Run<'_>) -> anyhow::Result<Ending>) -> anyhow::Result<Exit> {
        let (config, cluster) = (self.config.load(&self.connection).await?, self.connection.open().await?);
        let version = cluster.version().await?.number();
        let selection = self.scope.resolve(&cluster).await?;
        let bar = output::progress();
        let index = selection.load(&cluster, Dependents::may_include, &|| bar.inc(1)).await?;
        index
            .unreadable()
            .for_each(|gap| bar.suspend(|| output::note(format_args!("warning: {gap}, so its Service is left out"))));
        let printer = Printer {
            acting: self,
            bar,
            failure: RefCell::default(),
            ended: Cell::new(0),
            started: Notify::new(),
            is_interrupted: Cell::new(false),
        };
        let mut run = Run {
            cluster: &cluster,
            selection: &selection,
            config: &config,
            environment: config.environment(Some(version), index.proxy()),
            apply: self.apply,
            dependents: Dependents {
                ignores_possible_readers: self.ignore_possible_readers,
                ..Dependents::new(index, version)
            },
            backup: self.backup.clone(),
            timeout: self.timeout,
            progress: &printer,
        };
        let Ending { outcomes, has_failed } = tokio::select! {
            biased;
            error = printer.hear_interrupts() => Err(error.unwrap_or_else(Into::into)),
            ending = Box::pin(command(&mut run)) => ending,
        }?;
        printer.bar.finish_and_clear();
        printer.failure.take().map_or(Ok(()), Err)?;
        self.output
            .print(&outcomes, || crate::migration::report::outcomes_summary(&outcomes, &selection.to_string()))?;
        match outcomes.stopped {
            Some(ref error) if has_failed => Err(anyhow::anyhow!("{error}")),
            _ => Ok(Exit::fine_unless(outcomes.unfinished() > 0 || outcomes.stopped.is_some())),
        }
    }
}

struct Printer<'a> {
    acting: &'a Acting,
    bar: ProgressBar,
    ended: Cell<u64>,
    /// It is reported at the end, since half a plan is worse than output that is lost.
    failure: RefCell<Option<anyhow::Error>>,
    started: Notify,
    is_interrupted: Cell<bool>,
}

impl Printer<'_> {
    /// Once writing has begun, the first signal lets the Services under way end. The second ends this, with an error.
    async fn hear_interrupts(&self) -> std::io::Result<anyhow::Error> {
        self.started.notified().await;
        signals::listen(Duration::ZERO)?.await;
        self.is_interrupted.set(true);
        let second = signals::listen(Duration::ZERO)?;
        self.note("stopping once the Services under way are done; interrupt again to stop at once");
        second.await;
        Ok(anyhow::anyhow!("interrupted, and some Services may be half done; run the command again"))
    }
}

impl Progress for Printer<'_> {
    fn note(&self, text: &str) {
        self.bar.suspend(|| output::note(text));
    }

    fn starting(&self, services: usize, backup: Option<&Path>) {
        let backup = backup.map(|path| format!(", with a backup in {}", path.display())).unwrap_or_default();
        self.note(&format!("working on {}{backup}", report::counted(services, "Service")));
        let style = ProgressStyle::with_template("{bar:30} {human_pos} of {human_len} Services");
        self.bar.set_style(style.expect("the template is valid"));
        self.bar.set_length(services as u64);
        self.bar.set_position(0);
        self.started.notify_one();
    }

    fn is_interrupted(&self) -> bool {
        self.is_interrupted.get()
    }

    fn job_ended(&self) {
        self.ended.update(|ended| ended + 1);
        self.bar.inc(1);
        let (ended, total) = (self.ended.get(), self.bar.length().unwrap_or_default());
        if !std::io::stderr().is_terminal() && (ended.is_multiple_of(SERVICES_PER_LINE) || ended == total && total > 1)
        {
            output::note(format_args!("{ended} of {total} Services"));
        }
    }

    fn outcome(&self, outcome: &Outcome) {
        if self.acting.output.is_text()
            && let Err(error) =
                self.bar.suspend(|| output::data(&crate::migration::report::outcome(outcome, self.acting.apply)))
        {
            self.failure.replace(Some(error));
        }
    }
}
