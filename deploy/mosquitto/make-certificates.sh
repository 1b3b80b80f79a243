#!/bin/sh
# Make ca.crt, broker.crt and broker.key in the current directory, for a broker reached by the given names or addresses.
set -eu
[ $# -gt 0 ] || { echo "usage: $0 HOST_OR_ADDRESS..." >&2; exit 1; }
[ ! -e broker.key ] || { echo "broker.key exists; remove it to start again" >&2; exit 1; }

names=DNS:localhost # for attendance on the same machine
for host; do
    case $host in
        *:*) kind=IP ;;
        *[!0-9.]*) kind=DNS ;;
        *) kind=IP ;;
    esac
    names="$names,$kind:$host"
done

create_certificate() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7300 "$@"
}

# The CA signs one certificate and its private key is then deleted, so that it cannot be stolen.
trap 'rm -f voxlatch-ca.key' EXIT
create_certificate -subj "/CN=voxlatch authority" -keyout voxlatch-ca.key -out ca.crt \
    -addext keyUsage=critical,keyCertSign
create_certificate -subj "/CN=voxlatch broker" -keyout broker.key -out broker.crt -CA ca.crt -CAkey voxlatch-ca.key \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth -addext "subjectAltName=$names"
echo "Copy ca.crt to each door and to attendance."
