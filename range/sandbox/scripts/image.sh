#!/bin/sh
# Runs once inside a new image. Everything else stays as Debian ships it.
set -eu

: >/etc/resolv.conf
rm -f /etc/ssh/ssh_host_*
echo '# Services are started by the range.' >/etc/inittab

# Only a host that boots systemd gets this line back.
sed -i '/pam_systemd/d' /etc/pam.d/common-session

# The kernel's log belongs to the real machine.
sed -i '/imklog/d' /etc/rsyslog.conf

# Staging makes hundreds of logins. The default key exchange and the pause after a wrong password would dominate it.
echo 'KexAlgorithms curve25519-sha256' >/etc/ssh/sshd_config.d/10-key-exchange.conf
sed -i 's/pam_unix.so nullok/& nodelay/' /etc/pam.d/common-auth
cat >/etc/ssh/ssh_config.d/10-range.conf <<'END'
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
ConnectTimeout 10
END

cat >/etc/nginx/sites-available/default <<'END'
server {
    listen 80 default_server;
    listen [::]:80 default_server;
    server_name _;
    root /var/www/html;
    index index.php index.html;

    location / {
        try_files $uri $uri/ =404;
    }

    location ~ \.php(/|$) {
        include snippets/fastcgi-php.conf;
        fastcgi_pass unix:/run/php/php8.2-fpm.sock;
    }
}
END
a2enmod -q proxy_fcgi setenvif
a2enconf -q php8.2-fpm
echo 'ServerName localhost' >/etc/apache2/conf-available/server-name.conf
a2enconf -q server-name
rm -f /var/www/html/*
echo '<h1>It works</h1>' >/var/www/html/index.html

# Scripts are edited and requested within the same second.
phpdismod opcache

postconf -e 'myhostname = mail.example.com' 'mydestination = localhost' 'smtp_host_lookup = native' \
    'smtpd_peername_lookup = no' 'smtpd_tls_security_level = none'
postconf -F '*/*/chroot = n'
newaliases
