//! A request to a host's shell, and its response.

use std::ops::Range;

use stair_api::format::truncate_chars;
use stair_api::{Error, ErrorKind, Result};

use crate::quoting::{escape_unprintable, quote_word, to_text};

const REFUSED_STATUS: i32 = 77;
const MEBIBYTE: usize = 1 << 20;

/// Calls of the functions in `shell/`. Every argument is quoted here, and the first call that fails ends the script.
#[derive(Debug, Clone)]
pub struct Script {
    pub(super) text: String,
    pub(super) size_limit: usize,
}

impl Default for Script {
    fn default() -> Self {
        Self { text: String::new(), size_limit: 256 * MEBIBYTE }
    }
}

impl Script {
    pub fn from_call<T: AsRef<str>>(function: &str, arguments: impl IntoIterator<Item = T>) -> Self {
        let mut script = Self::default();
        script.add_call(function, arguments);
        script
    }

    pub fn add_call<T: AsRef<str>>(&mut self, function: &str, arguments: impl IntoIterator<Item = T>) -> &mut Self {
        self.add_call_with_list(function, &[], arguments)
    }

    /// Fixed arguments, then a list.
    pub fn add_call_with_list<T: AsRef<str>>(
        &mut self,
        function: &str,
        fixed: &[&str],
        list: impl IntoIterator<Item = T>,
    ) -> &mut Self {
        self.text += &quote_word(function);
        for word in
            fixed.iter().map(|word| quote_word(word)).chain(list.into_iter().map(|word| quote_word(word.as_ref())))
        {
            self.text.push(' ');
            self.text += &word;
        }
        self.text += " || exit\n";
        self
    }

    pub fn add_bare_call(&mut self, function: &str) -> &mut Self {
        self.add_call(function, [""; 0])
    }

    pub fn set_size_limit(&mut self, bytes: usize) -> &mut Self {
        self.size_limit = bytes;
        self
    }
}

/// What a script printed, in the parts that it named.
pub struct ScriptOutput {
    bytes: Vec<u8>,
    parts: Vec<(String, Range<usize>)>,
}

impl ScriptOutput {
    pub(super) fn from_delimited(bytes: Vec<u8>, delimiter: &str) -> Self {
        let opening = format!("\n{delimiter} ");
        let starts: Vec<usize> = memchr::memmem::find_iter(&bytes, &opening).collect();
        let parts = starts.array_windows().filter_map(|&[start, end]| {
            let name = start + opening.len();
            let body = name + memchr::memchr(b'\n', &bytes[name..end])?;
            Some((to_text(&bytes[name..body]), body + 1..end))
        });
        Self { parts: parts.collect(), bytes }
    }

    pub fn get_parts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
        self.parts.iter().filter(move |(part, _)| part == name).map(|(_, range)| &self.bytes[range.clone()])
    }

    pub fn get_texts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> {
        self.get_parts(name).map(to_text)
    }

    /// Empty if there is no such part.
    pub fn get_text(&self, name: &str) -> String {
        self.get_texts(name).last().unwrap_or_default()
    }

    pub fn get_status(&self) -> i32 {
        self.get_text("status").trim().parse().unwrap_or(-1)
    }

    /// The end of what it wrote to its standard error, on one line.
    pub fn get_error_message(&self) -> String {
        let errors = self.get_text("errors");
        let lines: Vec<&str> = errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        match lines[lines.len().saturating_sub(3)..].join("; ") {
            message if message.is_empty() => format!("the command ended with status {}", self.get_status()),
            message => truncate_chars(&escape_unprintable(&message), 600),
        }
    }

    pub fn to_error(&self) -> Error {
        match self.get_status() {
            REFUSED_STATUS => ErrorKind::Forbidden.error(format!("refused: {}", self.get_error_message())),
            _ => ErrorKind::Internal.error(self.get_error_message()),
        }
    }

    pub fn check_status(self) -> Result<Self> {
        if self.get_status() == 0 { Ok(self) } else { Err(self.to_error()) }
    }
}
