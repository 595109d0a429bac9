//! The grammar of feedback sentences. `§` is the placeholder for an entity.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Claim {
    Hostile,
    Block,
    Benign,
    /// "… is our scanner", which explains its attacks, but not a compromise of the scanner.
    InternalTool,
    /// "… is our something", which clears an address but not a server.
    Internal,
    /// A shared address, such as a NAT gateway, which implies nothing about any one of its users.
    Shared,
    MustStayUp,
    Allow,
    /// `word` is a target that is no entity of the incident.
    Forbid {
        verb: String,
        word: Option<String>,
    },
}

const SUBJECT: &str = r"(?:(?:the|that) )?(?:(?:account|user|host|server|address|ip|file|script|process|job|key|service)s? )?§(?:(?:,| and|, and| or) §)*";
const COPULA: &str =
    r" (?:is|are|was|were|has been|have been)(?: (?:also|just|only|actually|definitely|indeed|really))?";
const MALICIOUS_TERMS: &str = r"(?:compromised|hostile|malicious|hacked|infected|breached|stolen|(?:the|an?) (?:attacker|intruder|backdoor|web ?shell|c2(?: server)?)(?:'s|s)?)";
const BENIGN_TERMS: &str = r"(?:legitimate|legit|benign|safe|trusted|fine|ok|okay|harmless|innocent|clean|expected|known good|a false positive)";
const SECURITY_TOOL_TERMS: &str = r"(?:scanner|scanning|monitor|monitoring|pen-? ?test\w*|red team|health ?check\w*)";

const CLASS: &str = r"(?:account|user|host|server|ip|file|job|key|service|address|process)(?:e?s)?";
const GATEWAY: &str = r"(?:vpn|nat|proxy|gateway|office|egress|jump|jumphost|bastion|balancer|router|firewall|cdn)";

fn compile_anchored_pattern(pattern: String) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the pattern is valid")
}

pub fn parse_claim(skeleton: &str) -> Option<Claim> {
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| compile_anchored_pattern(r"(?:(?:please|yes|fyi|note),? |no, )(.*)".into()));
    let skeleton =
        OPENING.captures(skeleton).and_then(|captures| captures.get(1)).map_or(skeleton, |rest| rest.as_str());
    // "A or B" can exempt both, but does not say which one is malicious or internal.
    let is_ambiguous =
        |claim: &Claim| skeleton.contains(" or §") && !matches!(claim, Claim::Forbid { .. } | Claim::MustStayUp);
    match_claim(skeleton).filter(|claim| !is_ambiguous(claim))
}

fn match_claim(skeleton: &str) -> Option<Claim> {
    static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
        compile_anchored_pattern(r".*(?:\?|\b(?:maybe|perhaps|probably|possibly|might|may|could|think|guess|if|unless|until|except|but|however|used to|sometimes|usually|normally)\b).*".into())
    });
    static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
        compile_anchored_pattern(r".*\b(?:not|no|never|former|old|ex|attack\w*|intruder\w*|enemy|suspect\w*|problem|culprit|threat|compromised|hostile|malicious|hacked|infected|breached|stolen|shell|webshell|backdoor|malware|implant|priority|concern)\b.*".into())
    });
    static PATTERNS: LazyLock<[(Regex, Claim); 9]> = LazyLock::new(|| {
        let (tail, leave) = (r"(?:,? (?:too|as well|also))?", r"(?:,? leave (?:it|them)(?: alone)?)?");
        [
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT}(?:{COPULA} {MALICIOUS_TERMS}|{COPULA} not (?:{BENIGN_TERMS}|ours|one of ours|us)){tail}(?:,? (?:and )?(?:block|remove|kill) (?:it|them))?"
                )),
                Claim::Hostile,
            ),
            (compile_anchored_pattern(format!(r"(?:go ahead and )?(?:block|ban) {SUBJECT}{tail}")), Claim::Block),
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT}{COPULA} (?:{BENIGN_TERMS}|not {MALICIOUS_TERMS}){tail}{leave}"
                )),
                Claim::Benign,
            ),
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT}{COPULA} (?:our|my) (?:[\w-]+ ){{0,3}}{SECURITY_TOOL_TERMS}(?: \w+)?{tail}{leave}"
                )),
                Claim::InternalTool,
            ),
            (compile_anchored_pattern(format!(r"you can touch {SUBJECT}(?: now| again)?")), Claim::Allow),
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT}{COPULA} (?:shared(?: with our(?: [\w'-]+){{1,3}})?|(?:our|my)(?: [\w'-]+){{0,3}} {GATEWAY}(?: [\w'-]+){{0,2}}){tail}"
                )),
                Claim::Shared,
            ),
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT}(?:{COPULA} (?:ours|mine|me|us|(?:one of )?(?:our|my)(?: [\w'-]+){{1,5}})| belongs? to (?:us|me|our(?: [\w'-]+){{1,4}})){tail}"
                )),
                Claim::Internal,
            ),
            (
                compile_anchored_pattern(format!(
                    r"{SUBJECT} (?:must|has to|have to|needs? to|should) (?:stay|remain|keep|be kept) (?:up|online|running|available|reachable)"
                )),
                Claim::MustStayUp,
            ),
            (
                compile_anchored_pattern(format!(
                    r"(?:do not|don't|dont|never) touch {SUBJECT}|keep {SUBJECT} (?:up|online|running)"
                )),
                Claim::MustStayUp,
            ),
        ]
    });
    static PROHIBITION: LazyLock<Regex> = LazyLock::new(|| {
        compile_anchored_pattern(format!(
            r"(?:do not|don't|dont|never) (\w+)(?: (?:{SUBJECT}|anything|anyone|any {CLASS}|(?:the )?([\w.-]+)))?(?:,? (?:because|since|it is|it's) [^§]*)?"
        ))
    });
    if HEDGE.is_match(skeleton) {
        return None;
    }
    if let Some((_, claim)) = PATTERNS.iter().find(|(form, _)| form.is_match(skeleton)) {
        return (!matches!(claim, Claim::Internal | Claim::InternalTool | Claim::Shared)
            || !NEGATION.is_match(skeleton))
        .then(|| claim.clone());
    }
    let captures = PROHIBITION.captures(skeleton)?;
    let word = captures.get(2).map(|word| word.as_str().to_owned());
    static UNSPECIFIC_TARGET: LazyLock<Regex> =
        LazyLock::new(|| compile_anchored_pattern(format!("it|that|this|them|him|her|yet|now|{CLASS}")));
    (!word.as_ref().is_some_and(|word| UNSPECIFIC_TARGET.is_match(word)))
        .then(|| Claim::Forbid { verb: captures[1].to_owned(), word })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unambiguous_statements_are_parsed() {
        assert_eq!(parse_claim("§ is our vulnerability scanner"), Some(Claim::InternalTool));
        assert_eq!(parse_claim("no, § is our jump host"), Some(Claim::Shared));
        assert_eq!(parse_claim("§ is our office vpn"), Some(Claim::Shared));
        assert_eq!(parse_claim("§ is my laptop"), Some(Claim::Internal));
        assert_eq!(parse_claim("§ and § are compromised too"), Some(Claim::Hostile));
        assert_eq!(parse_claim("§ is not ours"), Some(Claim::Hostile));
        assert_eq!(parse_claim("§ is not compromised"), Some(Claim::Benign));
        assert_eq!(
            parse_claim("don't restart nginx"),
            Some(Claim::Forbid { verb: "restart".into(), word: Some("nginx".into()) })
        );
    }

    #[test]
    fn hedged_interrogative_and_negated_sentences_do_not_parse() {
        for sentence in [
            "§ might be our scanner",
            "is § our scanner?",
            "§ is our main suspect",
            "§ is not our scanner",
            "don't block it",
            "don't lock the account",
            "don't block any customers",
            "no block §",
            "§ or § is our scanner",
            "§ is our hacked monitoring server",
            "§ is our web shell",
            "§ was fine until today",
        ] {
            assert_eq!(parse_claim(sentence), None, "{sentence}");
        }
    }
}
