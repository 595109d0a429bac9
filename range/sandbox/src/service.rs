use serde::{Deserialize, Serialize};

/// A daemon in the image, with Debian's own configuration. `service NAME reload` and the like work on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    /// With rsyslog. The responder's key opens root.
    Ssh,
    Cron,
    At,
    /// With PHP, serving `/var/www/html`.
    Nginx,
    /// With PHP, serving `/var/www/html`.
    Apache,
    Redis,
    Memcached,
    Postfix,
    Ftp,
}

impl Service {
    pub(crate) fn get_start_script(self) -> &'static str {
        match self {
            Self::Ssh => "rsyslogd; /usr/sbin/sshd",
            Self::Cron => "/usr/sbin/cron",
            Self::At => "/usr/sbin/atd",
            Self::Nginx => "[ -e /run/php/php8.2-fpm.pid ] || /usr/sbin/php-fpm8.2; /usr/sbin/nginx",
            Self::Apache => "[ -e /run/php/php8.2-fpm.pid ] || /usr/sbin/php-fpm8.2; apache2ctl start",
            Self::Redis => "service redis-server start",
            Self::Memcached => "service memcached start",
            Self::Postfix => "postfix start",
            Self::Ftp => "service vsftpd start",
        }
    }

    pub(crate) fn get_systemd_units(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Cron => "cron",
            Self::At => "atd",
            Self::Nginx => "php8.2-fpm nginx",
            Self::Apache => "php8.2-fpm apache2",
            Self::Redis => "redis-server",
            Self::Memcached => "memcached",
            Self::Postfix => "postfix postfix@-",
            Self::Ftp => "vsftpd",
        }
    }

    pub(crate) fn get_port(self) -> Option<u16> {
        match self {
            Self::Ssh => Some(22),
            Self::Nginx | Self::Apache => Some(80),
            Self::Redis => Some(6379),
            Self::Memcached => Some(11211),
            Self::Postfix => Some(25),
            Self::Ftp => Some(21),
            Self::Cron | Self::At => None,
        }
    }

    /// Its entry under `services` in `stair.toml`.
    pub(crate) fn build_inventory_entry(self, address: std::net::IpAddr) -> Option<(&'static str, String)> {
        let socket = std::net::SocketAddr::new(address, self.get_port()?);
        match self {
            Self::Ssh => Some(("ssh", format!("tcp://{socket}"))),
            Self::Nginx => Some(("nginx", format!("http://{socket}/"))),
            Self::Apache => Some(("apache2", format!("http://{socket}/"))),
            Self::Postfix => Some(("postfix", format!("tcp://{socket}"))),
            Self::Ftp => Some(("vsftpd", format!("tcp://{socket}"))),
            // By default these two listen only on loopback.
            Self::Redis => Some(("redis-server", format!("tcp://127.0.0.1:{}", socket.port()))),
            Self::Memcached => Some(("memcached", format!("tcp://127.0.0.1:{}", socket.port()))),
            Self::Cron | Self::At => None,
        }
    }
}
