# shellcheck shell=bash
# Fetches what the machine lacks, into the cache where possible. Sourced, not run.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

registry_version=2.3.1.Final

# cached NAME PINS COMMAND...: runs COMMAND to fill $cache/NAME, unless that was done for the same PINS.
cached() {
  local dir=$cache/$1 pins
  pins=$(cksum <<<"$2")
  [[ -e $dir/.pins && $(<"$dir/.pins") == "$pins" ]] && return
  say "Installing $dir"
  rm -rf "$dir"
  mkdir -p "$cache"
  "${@:3}"
  echo "$pins" >"$dir/.pins"
}

conda_client() { command -v micromamba || command -v mamba || command -v conda; }

# conda_install NAME PACKAGE...
conda_install() {
  cached "$1" "${*:2}" "$(conda_client)" create --quiet --yes --prefix "$cache/$1" \
    --override-channels --channel conda-forge "${@:2}" >&2
}

# apt_install PACKAGE...: fails where that would need a password.
apt_install() {
  has apt-get || return
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    sudo -n true 2>/dev/null || return
    apt=(sudo -n "${apt[@]}")
  fi
  say "Installing $* with apt-get"
  "${apt[@]}" update >&2 && "${apt[@]}" install --no-install-recommends "$@" >&2
}

has_c_toolchain() { has cc && has c++ && has make && has pkg-config && pkg-config --exists openssl zlib; }

need_build_tools() {
  has cargo || die "Rust is missing: install it with rustup (https://rustup.rs)"
  local packages=(gcc g++ make pkg-config libssl-dev zlib1g-dev)
  has_c_toolchain || apt_install "${packages[@]}" ||
    die "librdkafka needs a C toolchain: install ${packages[*]} (Debian's names)"
}

has_jdk() { has mvn && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); }

need_jdk() {
  has_jdk && return
  if conda_client >/dev/null; then
    conda_install jdk openjdk=17 maven
  else
    apt_install default-jdk-headless maven || true
  fi
  hash -r
  has_jdk || die "Kafka needs Java: install a JDK (17 or later) and Maven, or micromamba so that this script can"
}

find_python() {
  local candidate
  for candidate in python3.13 "$cache/python/bin/python" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.13.*/bin/python; do
    "$candidate" -c 'import ensurepip' 2>/dev/null && echo "$candidate" && return
  done
  has uv && UV_PYTHON_INSTALL_DIR=$cache/uv uv python find --no-project 3.13 2>/dev/null
}

need_python() {
  find_python >/dev/null && return
  if conda_client >/dev/null; then
    conda_install python python=3.13
  elif has uv; then
    UV_PYTHON_INSTALL_DIR=$cache/uv uv python install --no-bin 3.13
  else
    apt_install python3.13-venv || true
  fi
  find_python >/dev/null ||
    die "the BigQuery emulator needs Python 3.13: install it, or micromamba or uv so that this script can"
}

# make_venv NAME PIP_ARGUMENT...
make_venv() {
  need_python
  "$(find_python)" -m venv "$cache/$1"
  "$cache/$1/bin/pip" install --quiet --disable-pip-version-check --no-compile "${@:2}" >&2
}

maven() {
  MAVEN_OPTS="-Djansi.noreset=true -XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" \
    mvn --quiet --batch-mode --global-settings "$root/scripts/lib/maven-settings.xml" "$@" >&2
}

fetch_kafka() { maven --file "$services/pom.xml" dependency:copy-dependencies -DoutputDirectory="$cache/kafka"; }

fetch_oldest_kafka() {
  maven --file "$services/oldest/pom.xml" dependency:copy-dependencies -DoutputDirectory="$cache/oldest-kafka"
}

fetch_registry() {
  maven --file "$services/pom.xml" dependency:copy -DoutputDirectory="$cache/registry" \
    -Dartifact="io.apicurio:apicurio-registry-app:$registry_version:tar.gz:all"
  tar -xzf "$cache"/registry/*.tar.gz -C "$cache/registry"
  rm "$cache"/registry/*.tar.gz
}

need_services() {
  need_jdk
  cached kafka "$(<"$services/pom.xml")" fetch_kafka
  cached oldest-kafka "$(<"$services/oldest/pom.xml")" fetch_oldest_kafka
  cached registry "$registry_version" fetch_registry
  cached venv "$(<"$services/requirements.txt")" make_venv venv --requirement "$services/requirements.txt"
}

need_chromium() {
  has "${VIEWTIDE_CHROMIUM:-chromium}" || apt_install chromium fonts-dejavu-core ||
    die "the status page's tests need Chromium: install it, or name a browser that is built on it in VIEWTIDE_CHROMIUM"
}

# Debian keeps the server's programs off the PATH.
find_postgres() {
  local folder
  for folder in "$(pg_config --bindir 2>/dev/null)" /usr/lib/postgresql/*/bin; do
    [[ -x $folder/initdb ]] && echo "$folder" && return
  done
}

fetch_connect_plugins() {
  local plugin
  for plugin in sink converter; do
    maven --file "$root/examples/connect/$plugin.xml" dependency:copy-dependencies -DincludeScope=runtime \
      -DoutputDirectory="$cache/connect-plugins/$plugin"
  done
}

# The worker itself is among the jars of need_services.
need_connect() {
  need_services
  cached connect-plugins "$(cat "$root"/examples/connect/*.xml)" fetch_connect_plugins
  find_postgres >/dev/null || apt_install postgresql ||
    die "the JDBC sink needs PostgreSQL: install its server, so that pg_config is on the PATH"
}

need_linters() {
  local conda_pins=(actionlint=1.7.12 cargo-deny=0.19.0 docker-compose=5.5.1 shellcheck=0.11.0)
  local pip_pins=(mypy==2.5.0 ruff==0.17.8)
  conda_client >/dev/null || [[ -e $cache/linters/.pins ]] ||
    die "the linters come from conda-forge: install micromamba, mamba or conda"
  conda_install linters "${conda_pins[@]}"
  cached python-linters "${pip_pins[*]}" make_venv python-linters "${pip_pins[@]}"
}

# conda-forge's Prometheus has no promtool. Debian's package is only unpacked, since installing it starts a server.
fetch_promtool() (
  mkdir -p "$cache/promtool/lists/partial"
  cd "$cache/promtool" || exit
  local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update
  # It has a package of its own only in newer releases.
  "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
  dpkg --extract ./*.deb .
  rm -rf lists ./*.deb ./*.bin
)

need_deploy_checkers() {
  local pin=kubernetes-validate==1.37.0
  cached kubernetes-validate "$pin" make_venv kubernetes-validate "$pin"
  has promtool && return
  has apt-get || die "the alert rules need promtool: install Prometheus"
  cached promtool debian fetch_promtool
}
