//! The interactive prompts of `stair run`.

use std::io::IsTerminal;

use anyhow::{Result, bail};
use stair_api::*;

use crate::terminal::{read_answer, start_line};

pub enum PromptReply {
    Submit(Command),
    Skip,
    Quit,
}

const QUIT_KEYWORDS: [&str; 2] = ["q", "quit"];

pub fn prompt_for_decision(proposal: &Proposal) -> Result<PromptReply> {
    let id = proposal.id;
    let options = proposal.deliberation.candidates.len();
    let other = if options > 1 { format!(", 1-{options} for another option") } else { String::new() };
    loop {
        let prompt = start_line()
            .with_bold(format!("Approve {id}? "))
            .with_dim(format!("[y]es, [n]o, [f]eedback{other}, [q]uit: "));
        let Some(answer) = read_answer(prompt)? else {
            bail!("{id} needs an approval, but stdin is at end of input; run this in a terminal, or pass --yes");
        };
        let command = match answer.to_lowercase().as_str() {
            "y" | "yes" => Command::Approve { proposal: id },
            "n" | "no" => {
                let reason =
                    read_answer(start_line().with_text("Why not? ").with_dim("(optional) "))?.unwrap_or_default();
                Command::Reject { proposal: id, reason }
            }
            "f" | "feedback" => {
                match read_answer(start_line().with_text("What should Stair know? "))?.filter(|text| !text.is_empty()) {
                    Some(text) => Command::Feedback { incident: id.incident, text },
                    None => continue,
                }
            }
            word if QUIT_KEYWORDS.contains(&word) => return Ok(PromptReply::Quit),
            word => match parse_choice_index(word, options) {
                Some(candidate) => Command::Choose { proposal: id, candidate },
                None => continue,
            },
        };
        return Ok(PromptReply::Submit(command));
    }
}

pub fn prompt_for_answer(question: &Question) -> Result<PromptReply> {
    let incident = question.id.incident;
    let prompt =
        start_line().with_bold("Your answer? ").with_dim("a number, your own words, Enter to leave it open, [q]uit: ");
    loop {
        let Some(text) = read_answer(prompt.clone())? else { return Ok(PromptReply::Quit) };
        return Ok(match parse_choice_index(&text, question.choices.len()) {
            Some(index) => {
                PromptReply::Submit(Command::State { incident, statement: question.choices[index].statement.clone() })
            }
            None if text.is_empty() => PromptReply::Skip,
            None if QUIT_KEYWORDS.contains(&text.as_str()) => PromptReply::Quit,
            // A piped yes or no does not select a choice.
            None if is_yes_or_no(&text) && !std::io::stdin().is_terminal() => PromptReply::Skip,
            None if is_yes_or_no(&text) || text.parse::<usize>().is_ok() => {
                start_line().with_warning("Pick one of the numbers above, or say it in a sentence.").eprint();
                continue;
            }
            None => PromptReply::Submit(Command::Feedback { incident, text }),
        });
    }
}

fn is_yes_or_no(text: &str) -> bool {
    ["y", "yes", "n", "no"].contains(&text.to_lowercase().as_str())
}

/// Parses `text` as a number from 1 to `count`, and returns the zero-based index.
fn parse_choice_index(text: &str, count: usize) -> Option<usize> {
    text.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < count)
}
