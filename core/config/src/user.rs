use stair_api::{Actor, Channel};

/// The local user. Under sudo it is `SUDO_USER`, so that an approval is not attributed to root.
pub fn get_local_actor(via: Channel) -> Actor {
    let read_variable = |variable| std::env::var(variable).ok().filter(|name| !name.trim().is_empty());
    let name = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(read_variable);
    let uid = rustix::process::getuid();
    Actor {
        name: name.unwrap_or_else(|| if uid.is_root() { "root".into() } else { format!("uid {}", uid.as_raw()) }),
        via,
    }
}
