#!/usr/bin/env bash
# Runs a command beside a one-node Slurm of its own, in a network namespace that has only loopback.
# It needs root, and Debian's slurm-wlm, munge and iproute2.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
  exec unshare --net "$0" --inside "$@"
fi
shift

ip link set lo up
ip addr add 127.0.0.2/8 dev lo # Slurm resolves no address on a machine that has only 127.0.0.1
work=$(mktemp -d)
host=$(hostname -s)
mkdir "$work/state" "$work/spool"
export SLURM_CONF=$work/slurm.conf LEARNLAB_TEST_SLURM=1
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$work/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
KillWait=3
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=debug Nodes=ALL Default=YES State=UP
CONF

daemons=()
stop() {
  scancel --user root 2>/dev/null || true
  for _ in $(seq 20); do [ -z "$(squeue --noheader 2>/dev/null)" ] && break || sleep 0.5; done
  for pid in "${daemons[@]}"; do kill "$pid" && wait "$pid" || true; done
  rm -rf "$work"
}
trap stop EXIT
start() {
  "$@" >>"$work/daemons.log" 2>&1 &
  daemons=("$!" "${daemons[@]}")
}
await() {
  for _ in $(seq 100); do eval "$1" && return || sleep 0.2; done
  cat "$work/daemons.log" >&2
  return 1
}

mungekey --create --force --keyfile "$work/munge.key"
start munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.sock" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" --log-file "$work/munge.log"
await '[ -S "$work/munge.sock" ]'
start slurmctld -D
start slurmd -D
await 'sinfo --noheader 2>/dev/null | grep -q "idle "'
"$@"
