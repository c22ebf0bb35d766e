#!/bin/bash
# Process 1 of private PID, mount, network and UTS namespaces: a real Slurm with its accounting database, and no route
# to anywhere else. The folder already holds slurm.conf, slurmdbd.conf, passwd, group and the sacctmgr commands.
set -eu
dir=$1
cd "$dir"
hostname head
ip link add one type veth peer name two
ip address add 192.0.2.1/32 dev one
for link in lo one two; do ip link set $link up; done
printf '127.0.0.1 localhost\n192.0.2.1 head\n' >hosts
for file in hosts passwd group; do mount --bind $file /etc/$file; done

echo 1 >/proc/sys/net/ipv4/ip_forward # of this namespace: the nodes reach each other through the head

nodes=$(sed -n 's/^ *NodeName=\([^ ]*\).*/\1/Ip' slurm.conf | grep -vix default | xargs -n1 scontrol show hostnames)
number=1
for node in $nodes; do
    number=$((number + 1))
    echo "192.0.2.$number $node" >>hosts
done

head -c 128 /dev/urandom >munge.key
chmod 400 munge.key
mkdir munge state database
start_munge() { # one per host, or a message to two nodes would count as replayed
    mount -t tmpfs -o mode=755 tmpfs munge
    munged -F -f --key-file=munge.key --socket="$PWD/munge/socket" --pid-file=munge/pid --seed-file=munge/seed &
    until [ -S munge/socket ]; do sleep 0.02; done
}
export -f start_munge
start_munge

mount -t tmpfs tmpfs database
database=(--no-defaults --datadir="$dir/database" --tmpdir="$dir/state" --user=root --innodb-log-file-size=8M --innodb-buffer-pool-size=32M
    --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0)
mariadb-install-db "${database[@]}" --skip-test-db --skip-name-resolve >/dev/null
mariadbd "${database[@]}" --skip-grant-tables --bind-address=127.0.0.1 --socket="$dir/database.sock" &
until [ -S database.sock ]; do sleep 0.05; done

listens() { [ -n "$(ss -Hltn "sport = $1")" ]; }
slurmdbd -D &
daemon=$!
until listens 6819; do
    kill -0 $daemon
    sleep 0.05
done
xargs -L1 sacctmgr -i <accounts

slurmctld -D &
daemon=$!
until listens 6817; do
    kill -0 $daemon
    sleep 0.05
done
start_node() {
    hostname "$1"
    read -r address _ < <(grep " $1$" hosts)
    ip link add up0 type veth peer name "to${address##*.}" netns 1
    nsenter --target 1 --net sh -c "ip link set to${address##*.} up && ip route add $address dev to${address##*.}"
    for link in lo up0; do ip link set $link up; done
    ip address add "$address" peer 192.0.2.1 dev up0
    ip route add 192.0.2.0/24 via 192.0.2.1
    start_munge
    exec slurmd -D -N "$1"
}
export -f start_node
for node in $nodes; do unshare --net --uts --mount bash -ec 'start_node "$0"' "$node" & done
until [ "$(sinfo -ahN -o '%N %t' | sort -u | grep -c ' idle$')" = $((number - 1)) ]; do sleep 0.1; done
touch ready
wait
