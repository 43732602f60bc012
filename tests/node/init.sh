# Process 1 of the node's namespaces. What it mounts and sets is seen only inside them.
set -eu

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# A cgroup that has children may hold no process itself.
mkdir /sys/fs/cgroup/system
for pid in $(cat /sys/fs/cgroup/cgroup.procs); do
    echo "$pid" >/sys/fs/cgroup/system/cgroup.procs 2>/dev/null || true
done

# containerd and the kubelet write to fixed places.
mount -t tmpfs tmpfs /run
for place in var/lib var/log; do
    mkdir -p "$place"
    mount --bind "$place" "/$place"
done
mount --make-rshared /

# Loopback and a bridge for the pods, with no way out. A bridge that has no MAC address of its own
# takes a pod's, and the other pods lose the API server when that one goes.
ip link set lo up
ip link add pods address 02:00:0a:58:00:01 type bridge
ip address add 10.88.0.1/24 dev pods
ip link set pods up
# The address of the Service `kubernetes`, since there is no kube-proxy.
ip address add 10.96.0.1/32 dev lo

echo ready
# While it waits, the shell also reaps orphans.
sleep infinity &
wait
