#!/bin/bash
# Process 1 of private PID, mount, network and UTS namespaces: two hosts, n1 and n2, with no route to anywhere else.
# If the folder holds a slurm.conf, a real Slurm runs on them.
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

if [ -e slurm.conf ]; then
    mkdir state
    head -c 128 /dev/urandom >munge.key
    chmod 400 munge.key
    munged -F -f --key-file="$dir/munge.key" --socket="$dir/munge.sock" --pid-file="$dir/munge.pid" --seed-file="$dir/munge.seed" &
    until [ -S munge.sock ]; do sleep 0.05; done
    slurmctld -D &
    slurmd -D -N n1 &
    on_n2 slurmd -D -N n2 &
    until [ "$(sinfo -h -p normal -t idle -o %D)" = 2 ]; do sleep 0.2; done
fi
touch ready
wait
