# Usage: awk -v scale=1 -f day.awk
# Writes auth.log and access.log of a day on a small site: brute-force sources, one of which succeeds, and web clients,
# some of which try SQL injection.
function format_time(fraction) { return sprintf("%02d:%02d:%02d", fraction * 24, fraction * 1440 % 60, fraction * 86400 % 60) }
function format_address(network, number) { return sprintf("198.%d.%d.%d", network, number / 250, number % 250 + 1) }
BEGIN {
    srand(scale)
    split("root admin deploy test ubuntu oracle git postgres", users)
    for (i = 0; i < 10000 * scale; i++)
        printf "2025-03-04T%sZ web-1 sshd[%d]: Failed password for %s from %s port %d ssh2\n", format_time(i / 10000 / scale),
            i + 1000, users[int(rand() * 8) + 1], format_address(18, int(rand() * 100 * scale)), 1024 + rand() * 60000 > "auth.log"
    print "2025-03-04T23:59:59Z web-1 sshd[999]: Accepted password for deploy from 198.18.0.1 port 50000 ssh2" > "auth.log"
    for (i = 0; i < 20000 * scale; i++) {
        client = int(rand() * 500 * scale)
        query = client % 100 ? "id=" int(rand() * 1000) : "id=1%27%20UNION%20SELECT%20password%20FROM%20users--"
        printf "%s - - [04/Mar/2025:%s +0000] \"GET /shop/page%d.php?%s HTTP/1.1\" 200 %d \"-\" \"Mozilla/5.0\"\n",
            format_address(19, client), format_time(i / 20000 / scale), rand() * 10, query, 500 + rand() * 9000 > "access.log"
    }
}
