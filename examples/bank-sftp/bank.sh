#!/bin/sh
# Plays the bank: makes the keys, encrypts its file, and serves it on 127.0.0.1 for ten minutes.
set -eu
if [ -f bank/pid ]; then kill "$(cat bank/pid)" 2>/dev/null || true; fi
rm -rf bank keys .env
[ "$1" = start ] || exit 0
mkdir -p bank/out keys

home=$(mktemp -d)
trap 'gpgconf --homedir "$home" --kill gpg-agent; rm -rf "$home"' EXIT
pgp() { gpg --homedir "$home" --batch --quiet --disable-dirmngr --passphrase "" "$@" 2>>bank/log; }
pgp --quick-generate-key ours future-default
pgp --quick-generate-key bank future-default
pgp --armor --export-secret-keys =ours >keys/ours.asc
pgp --armor --export =bank >keys/bank.asc
pgp --sign --local-user =bank --encrypt --recipient =ours <PAY_20240301.dat >bank/out/PAY_20240301.pgp
touch -t 202403010600 bank/out/PAY_20240301.pgp # a file that has just changed may be unfinished

ssh-keygen -q -t ed25519 -N "" -f keys/ssh
ssh-keygen -q -t ed25519 -N "" -f bank/host
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
echo "[127.0.0.1]:$port $(cat bank/host.pub)" >keys/known_hosts
echo "BANK_URL=sftp://$(id -un)@127.0.0.1:$port$PWD/bank/out" >.env
cat >bank/sshd_config <<END
ListenAddress 127.0.0.1:$port
HostKey "$PWD/bank/host"
PidFile "$PWD/bank/pid"
AuthorizedKeysFile "$PWD/keys/ssh.pub"
AuthenticationMethods publickey
StrictModes no
DisableForwarding yes
Subsystem sftp internal-sftp
ForceCommand internal-sftp -R
END
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd
timeout 600 /usr/sbin/sshd -D -e -f "$PWD/bank/sshd_config" >>bank/log 2>&1 &
for _ in $(seq 100); do [ -s bank/pid ] && exit 0 || sleep 0.1; done
cat bank/log >&2
exit 1
