//! All terminal output. Control characters are escaped here.

mod line;
mod log;
mod table;

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use stair_api::redaction::redact_text;
use stair_api::{escape_controls, is_display_control};

pub use line::{Line, start_line};
pub use log::LogWriter;
pub use table::print_table;

/// Spinners are drawn through this, so that lines can be printed above them.
static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static OUTPUT_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Whether every write to stdout has succeeded.
pub fn is_stdout_writable() -> bool {
    OUTPUT_FAILURE.get().is_none()
}

/// Returns the first stdout write error, unless it is `BrokenPipe`.
pub fn check_output() -> Result<()> {
    let failure = OUTPUT_FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
    failure.map_or(Ok(()), |error| bail!("cannot write the output: {error}"))
}

/// Shown on stderr, if that is a terminal, until it is dropped.
pub struct Spinner(ProgressBar);

fn build_spinner_style(count: &str) -> ProgressStyle {
    let template = ["{spinner:.cyan} {wide_msg} ", count, "{elapsed:.dim}"].concat();
    ProgressStyle::with_template(&template).expect("a valid template")
}

impl Spinner {
    pub fn new(message: &str) -> Self {
        let style = build_spinner_style("");
        let spinner =
            Self(SPINNERS.add(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear)));
        spinner.set_message(message);
        if !spinner.0.is_hidden() {
            spinner.0.enable_steady_tick(Duration::from_millis(100));
        }
        spinner
    }

    /// Wraps `reader` so that the spinner shows the cumulative byte count.
    pub fn wrap_reader(&self, reader: Box<dyn io::Read + Send>) -> Box<dyn io::Read + Send> {
        self.0.set_style(build_spinner_style("{decimal_bytes} "));
        Box::new(self.0.wrap_read(reader))
    }

    pub fn set_message(&self, message: &str) {
        self.0.set_message(escape_controls(&redact_text(message)).into_owned());
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_document((escape_json_controls(&serde_json::to_string_pretty(value)?) + "\n").as_bytes())
}

/// serde_json escapes only the control characters below the space, and leaves the rest raw inside strings.
pub fn escape_json_controls(json: &str) -> String {
    let must_escape = |character: char| character > '~' && is_display_control(character);
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        if must_escape(character) { safe += &format!("\\u{:04x}", character as u32) } else { safe.push(character) }
    }
    safe
}

/// Copies `document` to stdout unescaped, so the caller must sanitize it. Ignores `BrokenPipe`.
pub fn print_document(mut document: impl io::Read) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match io::copy(&mut document, &mut stdout).and_then(|_| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// Prints `prompt` and reads one line from stdin. Returns `None` at end of input.
pub fn read_answer(prompt: Line) -> Result<Option<String>> {
    // Discard input typed before the prompt. The error for a non-terminal stdin is ignored.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    prompt.print_prompt();
    let answer = io::stdin().lines().next().transpose().context("cannot read the answer")?;
    if answer.is_none() || !io::stdin().is_terminal() {
        start_line().eprint();
    }
    Ok(answer.map(|answer| answer.trim().to_owned()))
}

/// Fails unless the answer is yes.
pub fn require_confirmation(question: &str) -> Result<()> {
    match read_answer(start_line().with_bold(question).with_dim(" [y/N] "))?
        .map(|answer| answer.to_lowercase())
        .as_deref()
    {
        Some("y" | "yes") => Ok(()),
        Some(_) => bail!("not confirmed, so nothing was done"),
        None => bail!("stdin is at end of input, so nothing was done; run this in a terminal, or pass --yes"),
    }
}
