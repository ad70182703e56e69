#!/bin/sh
# A registry in a folder: one file for each service, one "address port [status]" line for each instance.
# It writes the feed to standard output, so run one for each connection:
#
#   socat TCP-LISTEN:9000,bind=127.0.0.1,fork,reuseaddr EXEC:"./folder-registry.sh /etc/registry"
#   keyway serve --feed tcp://127.0.0.1:9000
set -eu
folder=${1:?usage: folder-registry.sh FOLDER}

catalog() {
    cd "$folder" && [ -r . ] || return 1
    for service in *; do
        # Skips editors' backups, and names that would need escaping in JSON.
        case $service in *[!A-Za-z0-9_-]*) continue ;; esac
        instances=
        while IFS=$(printf ' \t\r') read -r address port status _ || [ -n "$address" ]; do
            case $address in '' | '#'*) continue ;; esac
            case $address$port$status in *[!A-Za-z0-9_.:-]*) return 1 ;; esac
            instances="$instances,{\"address\":\"$address\",\"port\":\"$port\",\"status\":\"${status:-passing}\"}"
        done <"$service" || return 1
        printf '{"type":"upsert","service":"%s","instances":[%s]}\n' "$service" "${instances#,}"
    done
}

sent=nothing
while :; do
    if ! current=$(catalog); then
        # A registry that cannot be read is not an empty one.
        echo '{"type":"heartbeat","error":"cannot read the folder, or a line in it"}'
    elif [ "$current" != "$sent" ]; then
        printf '{"type":"reset","version":1}\n%s\n{"type":"synced"}\n' "$current"
        sent=$current
    else
        echo '{"type":"heartbeat"}'
    fi
    sleep 1
done
