//! Every capability runs here on real range hosts, over real SSH.

mod accounts;
mod assessment;
mod catalogue;
mod effects;
mod files;
mod firewall_lifecycle;
mod host_identity;
mod manual_steps;
mod network;
mod packages;
mod policy;
mod previews;
mod service_reloads;
mod services;
mod special_characters;
mod support;
mod survey_coverage;
mod systemd;
mod transports;
mod undo;
mod upgrade;
mod web;
