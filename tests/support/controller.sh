#!/bin/bash
# Process 1 of private PID, mount, network and UTS namespaces, in which a slurmctld can start: no route leads out.
set -eu
cd "$1"
hostname head
ip link add one type veth peer name two
ip address add 192.0.2.1/32 dev one
for link in lo one two; do ip link set $link up; done
printf '127.0.0.1 localhost\n192.0.2.1 head\n' >hosts
mount --bind hosts /etc/hosts
head -c 128 /dev/urandom >munge.key
chmod 400 munge.key
mkdir state
munged -F -f --key-file=munge.key --socket="$PWD/munge.sock" --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.sock ]; do sleep 0.02; done
touch ready
wait
