//! The engine through its public interface, mostly on logs alone. Whole incidents on real hosts are in the range.

mod alerts;
mod analysis;
mod authorization;
mod closure;
mod correlation;
mod coverage;
mod crashes;
mod decisions;
mod feedback;
mod logins;
mod model;
mod noise;
mod profile;
mod proxies;
mod redaction;
mod repeated_attacks;
mod scheduling;
mod scripted_host;
mod support;
mod systemd;
mod transitions;
mod unanswered;
