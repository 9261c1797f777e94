#!/bin/sh
# Boxgate's box-api client. It needs curl, ssh-keygen and standard tools.
set -eu

usage() {
    cat <<'USAGE'
usage: box fleet
       box threads [AGENT]
       box unread [AGENT]
       box dm log [LIMIT] [--agent AGENT]
       box ops
       box op NAME [JSON_ARGS]

BOX_URL       the server, such as https://proxy.example.com
BOX_IDENTITY  your name in its allowed signers, such as operator-pip
BOX_KEY       your SSH private key; or a certificate, or a public key held by ssh-agent
USAGE
}

# Exit codes: 1 for a failed request, 2 for a mistake in the command or its environment.
fail() {
    printf 'box: %s\n' "$2" >&2
    exit "$1"
}

misused() {
    usage >&2
    fail 2 "$1"
}

# Prints the answer; a refusal goes to standard error.
send() {
    [ -n "${BOX_URL:-}" ] || fail 2 'set BOX_URL to the server, such as https://proxy.example.com'
    url=${BOX_URL%/}
    url=${url%/api/box}$1
    shift
    answer=$(curl --silent --show-error --globoff --max-time 30 --write-out '%{http_code}' \
        "$@" --url "$url") || exit 1
    body=${answer%???}
    status=${answer#"${answer%???}"}
    [ "$status" = 200 ] || fail 1 "HTTP $status: $body"
    printf '%s\n' "$(printf '%s' "$body")"
}

# send_signed NAMESPACE METHOD PATH CONTENT TARGET [CURL_OPTION...]
send_signed() {
    [ -n "${BOX_IDENTITY:-}" ] || fail 2 'set BOX_IDENTITY to your name in the allowed signers'
    [ -n "${BOX_KEY:-}" ] || fail 2 'set BOX_KEY to the path of your SSH key'
    [ -r "$BOX_KEY" ] || fail 2 "cannot read BOX_KEY: $BOX_KEY"
    timestamp=$(date +%s)
    nonce=$(od -An -v -N16 -tx1 /dev/urandom | tr -d ' \n')
    armor=$(printf '%s\n%s\n%s\n%s\n%s' "$2" "$3" "$4" "$timestamp" "$nonce" |
        ssh-keygen -q -Y sign -f "$BOX_KEY" -n "$1") || fail 1 "cannot sign with $BOX_KEY"
    signature=$(printf '%s\n' "$armor" | base64 | tr -d '\r\n')
    shift 4
    send "$@" --header "X-Box-Identity: $BOX_IDENTITY" --header "X-Box-Timestamp: $timestamp" \
        --header "X-Box-Nonce: $nonce" --header "X-Box-Signature: $signature"
}

# lookup ROUTE [AGENT] [--agent AGENT]; for dm/log the bare word is the limit.
lookup() {
    path=/api/box/$1 agent='' limit=''
    shift
    while [ $# -gt 0 ]; do
        case $1 in
        --agent) [ $# -gt 1 ] || misused '--agent needs a name'; shift; key=agent value=$1 ;;
        --agent=*) key=agent value=${1#*=} ;;
        --json) shift; continue ;;
        -*) misused "unknown option $1" ;;
        *) key=agent value=$1; [ "$path" != /api/box/dm/log ] || key=limit ;;
        esac
        shift
        case $value in '' | *[!A-Za-z0-9_-]*) fail 2 "not a valid $key: $value" ;; esac
        case $key in
        agent) [ -z "$agent" ] || misused 'more than one agent'; agent=agent=$value ;;
        limit) [ -z "$limit" ] || misused 'more than one limit'; limit=limit=$value ;;
        esac
    done
    query=$agent${agent:+${limit:+&}}$limit
    send_signed box-api GET "$path" "$query" "$path${query:+?}$query"
}

named_op() {
    case $# in 1 | 2) ;; *) misused 'op takes a name and, if needed, a JSON object' ;; esac
    case $1 in '' | *[!A-Za-z0-9._-]*) fail 2 "not a valid op: $1" ;; esac
    request=$(printf '{"op":"%s","args":%s}' "$1" "${2:-null}")
    if command -v sha256sum >/dev/null; then
        digest=$(printf '%s' "$request" | sha256sum)
    else
        digest=$(printf '%s' "$request" | shasum -a 256)
    fi
    send_signed exec-constrained POST /exec "${digest%% *}" /exec \
        --header 'Content-Type: application/json' --data-binary "$request"
}

main() {
    [ $# -gt 0 ] || misused 'no command given'
    command=$1
    shift
    case $command in
    fleet | threads | unread) lookup "$command" "$@" ;;
    dm) [ "${1:-}" = log ] || misused 'did you mean "dm log"?'; shift; lookup dm/log "$@" ;;
    ops) send /ops ;;
    op) named_op "$@" ;;
    help | -h | --help) usage ;;
    *) misused "unknown command $command" ;;
    esac
}

main "$@"
