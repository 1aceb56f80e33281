# shellcheck shell=bash
# Installs the binary as a user would, outside the checkout. Sourced, not run.
# shellcheck disable=SC2154 # `root` and `target` come from common.sh

# cargo_install FOLDER SOURCE...: leaves FOLDER/bin/viewtide.
# The debug profile and the checkout's target folder let it reuse the dependencies that are compiled already.
cargo_install() {
  cargo install --locked --debug --target-dir "$target" --root "$1" "${@:2}"
}

# install_from_package FOLDER
install_from_package() {
  local unpacked=$1/source
  mkdir -p "$unpacked"
  # The install below is the verification.
  cargo package --locked --allow-dirty --no-verify --package viewtide --target-dir "$1"
  # A package's files have a fixed old date, by which cargo would take an earlier build for one of these files.
  tar --extract --touch --strip-components 1 --directory "$unpacked" --file "$1"/package/viewtide-*.crate
  cargo_install "$1" --path "$unpacked"
  refuse_unread_files "$unpacked"
}

# refuse_unread_files SOURCE: fails if SOURCE has a file that its build has not read, and that a package need not have.
refuse_unread_files() {
  local file unread=''
  # Cargo lists there each file that the compiler has read, with its spaces escaped.
  local read_files
  read_files=$(sed 's/\\ /\x01/g' "$target/debug/viewtide.d" | tr ' \001' '\n ' | xargs --delimiter '\n' realpath -m)
  while read -r file; do
    case $file in
      .cargo_vcs_info.json | Cargo.lock | Cargo.toml | Cargo.toml.orig | LICENSE-* | README.md) ;;
      src/commands/failpoints.rs) ;; # A feature needs it.
      *) grep -qxF "$(realpath "$1/$file")" <<<"$read_files" || unread+=" $file" ;;
    esac
  done < <(find "$1" -type f -printf '%P\n')
  [[ -z $unread ]] || die "the package has files that its build does not need; narrow 'include' in Cargo.toml:$unread"
}

# install_from_git FOLDER: installs the last commit, without any uncommitted change.
install_from_git() {
  cargo_install "$1" --git "file://$root" --rev "$(git -C "$root" rev-parse HEAD)" viewtide
}
