#!/bin/bash
# Process 1 of private PID, mount, network and UTS namespaces: two hosts, n1 and n2, with no route to anywhere else.
# With a second argument, a real Slurm runs on them.
set -eu
dir=$1
cd "$dir"
printf '127.0.0.1 localhost\n192.0.2.1 n1\n192.0.2.2 n2\n' >hosts
mount --bind hosts /etc/hosts
hostname n1
unshare --net --uts bash -c 'hostname n2; echo $$ >n2.pid; exec sleep infinity' &
until [ -s n2.pid ]; do sleep 0.05; done
on_n2() { nsenter --target "$(cat n2.pid)" --net --uts "$@"; }
ip link add one type veth peer name two netns "$(cat n2.pid)"
ip address add 192.0.2.1/24 dev one
on_n2 ip address add 192.0.2.2/24 dev two
for link in lo one; do ip link set $link up; done
for link in lo two; do on_n2 ip link set $link up; done

if [ $# -gt 1 ]; then
    mkdir state
    head -c 128 /dev/urandom >munge.key
    chmod 400 munge.key
    cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=n1
SlurmUser=root
AuthInfo=socket=$dir/munge.sock,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool-%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
NodeName=n[1-2] CPUs=2
PartitionName=normal Nodes=ALL Default=YES GraceTime=20
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
    munged -F -f --key-file="$dir/munge.key" --socket="$dir/munge.sock" --pid-file="$dir/munge.pid" --seed-file="$dir/munge.seed" &
    until [ -S munge.sock ]; do sleep 0.05; done
    slurmctld -D &
    slurmd -D -N n1 &
    on_n2 slurmd -D -N n2 &
    until [ "$(sinfo -h -p normal -t idle -o %D)" = 2 ]; do sleep 0.2; done
fi
touch ready
wait
