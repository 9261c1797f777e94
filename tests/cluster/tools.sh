# shellcheck shell=bash
# Source this to put Kubernetes, Helm and promtool on PATH. What is missing is installed in a cache.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/boxgate
[[ -x $tools/kubernetes/bin/helm ]] || micromamba create -y -q -p "$tools/kubernetes" -c conda-forge \
  kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd
[[ -x $tools/coredns/bin/coredns ]] || micromamba create -y -q -p "$tools/coredns" -c conda-forge coredns
# Unpacked, not installed: Debian's package would start a server.
[[ -x $tools/prometheus/usr/bin/promtool ]] || (
  cd "$tools" || exit
  apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
  dpkg --extract prometheus_*.deb prometheus
  rm prometheus_*.deb
)
PATH=$tools/kubernetes/bin:$tools/coredns/bin:$tools/prometheus/usr/bin:$PATH
