#!/usr/bin/env bash
# Runs a command on the login node of a Slurm cluster with three more nodes, then stops the cluster.
#
#   scripts/with-slurm.sh cargo test --offline slurm
#
# Needs root, slurmctld, slurmd, slurm-client and iproute2. The cluster asks nobody who they are, so it has a network
# of its own, which leads nowhere. Each node has its own name and network namespace, and all share the files.
set -euo pipefail
if [[ -z ${LLAMATRACK_TEST_SLURM:-} ]]; then
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    # When the first process of this namespace ends, all the others are killed.
    LLAMATRACK_TEST_SLURM=$state unshare --net --uts --pid --mount-proc --kill-child "$0" "$@"
    exit
fi
state=$LLAMATRACK_TEST_SLURM
export SLURM_CONF=$state/slurm.conf

hostname login
printf '127.0.0.1 localhost\n10.0.0.100 login\n' >"$state/hosts"
printf '10.0.0.%d node%d\n' 1 1 2 2 3 3 >>"$state/hosts"
mount --bind "$state/hosts" /etc/hosts
mkdir -p /run/netns
mount -t tmpfs none /run/netns
ip link set lo up
ip link add name switch type bridge
ip address add 10.0.0.100/24 dev switch
ip link set switch up

# The time limits are short, so that a lost node is noticed and its task runs again within seconds.
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=login
AuthType=auth/none
AuthInfo=cred_expire=10
CredType=cred/none
SlurmUser=root
SlurmdTimeout=20
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool-%n
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n.pid
MailProg=/bin/true
NodeName=node[1-3] CPUs=$(nproc)
PartitionName=test Nodes=ALL Default=YES State=UP
CONF

slurmctld -D >"$state/login.log" 2>&1 &
for number in 1 2 3; do
    node=node$number
    ip netns add "$node"
    ip link add name "$node" type veth peer name eth0 netns "$node"
    ip link set "$node" master switch up
    ip -netns "$node" address add "10.0.0.$number/24" dev eth0
    ip -netns "$node" link set eth0 up
    ip -netns "$node" link set lo up
    nsenter --net="/run/netns/$node" unshare --uts sh -c "hostname $node && exec slurmd -D" >"$state/$node.log" 2>&1 &
    disown
done
is_ready() { [[ $(sinfo --noheader --format='%D %T' 2>/dev/null) == '3 idle' ]]; }
for _ in $(seq 150); do is_ready && break; sleep 0.4; done
is_ready || { tail -n 20 "$state"/*.log >&2; exit 1; }
"$@"
