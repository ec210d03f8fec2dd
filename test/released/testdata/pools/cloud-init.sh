#!/bin/bash
# Joins an Ubuntu server to a kubeadm cluster. slurmgate fills in the double braces.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive

release=v1.34
# The hash that "kubeadm token create --print-join-command" shows.
ca_hash=sha256:REPLACE_ME

swapoff -a
sed -i '/\sswap\s/d' /etc/fstab
echo br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe br_netfilter
echo net.ipv4.ip_forward=1 >/etc/sysctl.d/kubernetes.conf
sysctl --system

packages=https://pkgs.k8s.io/core:/stable:/$release/deb
curl -fsSL "$packages/Release.key" -o /etc/apt/keyrings/kubernetes.asc
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $packages/ /" >/etc/apt/sources.list.d/kubernetes.list
apt-get update
apt-get install -y containerd kubelet kubeadm

mkdir -p /etc/containerd
containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' >/etc/containerd/config.toml
systemctl restart containerd

# Install the GPU's driver here, unless an operator does that once the node has joined.

# The taints begin with the startup taint, which slurmgate lifts. Cherry's cloud controller sets the provider ID.
echo 'KUBELET_EXTRA_ARGS=--cloud-provider=external --node-labels={{.NodeLabels}} --register-with-taints={{.Taints}}' >/etc/default/kubelet
kubeadm join '{{.APIServerEndpoint}}' --token '{{.BootstrapTokenID}}.{{.BootstrapTokenSecret}}' --discovery-token-ca-cert-hash "$ca_hash"
