#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster, then stops the cluster.
#
#   scripts/with-slurm.sh cargo test slurm
#
# Needs root, slurmctld, slurmd, slurm-client and iproute2. The cluster asks nobody who
# they are, so it must listen on loopback only; the command does not start unless it does.
set -euo pipefail
state=$(mktemp -d)
host=$(hostname --short)
port=$((20000 + RANDOM % 10000))
export SLURM_CONF=$state/slurm.conf LLAMATRACK_TEST_SLURM=1

stop() {
    scancel --partition=test 2>/dev/null || true
    for _ in $(seq 50); do [[ $(squeue --noheader 2>/dev/null) ]] && sleep 0.2; done
    kill -KILL "${daemons[@]}" 2>/dev/null || true
    wait 2>/dev/null
    [[ -z ${added_address:-} ]] || ip address del 127.0.0.2/8 dev lo
    rm -rf "$state"
}
daemons=()
trap stop EXIT

# Slurm cannot look up a name while 127.0.0.1 is the machine's only IPv4 address.
if (($(ip -4 -oneline address | wc -l) == 1)); then
    ip address add 127.0.0.2/8 dev lo
    added_address=1
fi

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
MailProg=/bin/true
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=test Nodes=$host Default=YES State=UP
CONF

# The daemons listen on whatever the host's name resolves to.
address=$(getent ahostsv4 "$host" | awk 'NR == 1 { print $1 }')
[[ $address == 127.* ]] || { echo "error: $host resolves to ${address:-nothing}, not to loopback" >&2; exit 1; }
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$state/$daemon.log" 2>&1 &
    daemons+=($!)
done
for _ in $(seq 150); do [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]] || sleep 0.2; done
if [[ $(sinfo --noheader --format=%T) != idle ]]; then
    tail -n 20 "$state"/*.log >&2
    exit 1
fi
if (($(ss --no-header --listening --tcp "( sport = $port or sport = $((port + 1)) ) and src 127.0.0.0/8" | wc -l) != 2)); then
    echo "error: Slurm does not listen on loopback alone" >&2
    exit 1
fi
"$@"
