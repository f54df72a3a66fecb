# shellcheck shell=bash
# Starts and stops the servers that all system tests share.
# shellcheck source=tests/servers/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

declare -A port_of=([kafka]=$kafka_port [s3]=$s3_port [azure]=$azure_port [registry]=$registry_port)
state=$cache/run
started=()

# Ids are reused, so a live process is known by its id, its start time and the boot.
identity() {
    local stat
    read -ra stat 2>/dev/null <<<"$(sed 's/.*) //' "/proc/$1/stat" 2>/dev/null)"
    [[ ${stat[0]:-Z} != Z ]] && echo "$1 ${stat[19]} $(</proc/sys/kernel/random/boot_id)"
}

is_running() {
    local recorded
    recorded=$(cat "$state/$1.pid" 2>/dev/null) && [[ $(identity "${recorded%% *}") == "$recorded" ]]
}

is_listening() { (: <>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

is_ready() {
    local url=http://127.0.0.1:${port_of[$1]} fetch=(curl --silent --fail --noproxy '*' --max-time 10 --output /dev/null)
    case $1 in
    kafka) grep -qs 'Kafka Server started' "$state/kafka.log" ;;
    azure) is_listening "$azure_port" ;;
    registry) "${fetch[@]}" "$url/apis/ccompat/v6/subjects" ;;
    s3)
        # It listens before it can store anything, so only a write tells.
        fetch+=(--aws-sigv4 aws:amz:us-east-1:s3 --user "$s3_access_key:$s3_secret_key" --request PUT
            --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD')
        "${fetch[@]}" "$url/ready" || true
        "${fetch[@]}" --data ready "$url/ready/ready"
        ;;
    esac
}

start_server() {
    ! is_listening "${port_of[$1]}" || die "port ${port_of[$1]}, which the $1 server needs, is taken"
    rm -rf "${state:?}/$1" "$state/$1.log"
    mkdir -p "$state"
    setsid "$servers/$1" "$state/$1" "${port_of[$1]}" </dev/null >"$state/$1.log" 2>&1 &
    identity $! >"$state/$1.pid"
    disown
    started+=("$1")
}

await_server() {
    local deadline=$((SECONDS + 180))
    until is_ready "$1"; do
        if ! is_running "$1" || ((SECONDS > deadline)); then
            tail -n 20 "$state/$1.log" >&2
            die "the $1 server did not start; its log is $state/$1.log"
        fi
        sleep 0.2
    done
}

# Starts the servers that are not running, and adds their names to `started`.
start_servers() {
    local name
    for name in "${!port_of[@]}"; do
        is_running "$name" || start_server "$name"
    done
    for name in "${!port_of[@]}"; do
        await_server "$name"
    done
}

# Their data is thrown away, so there is nothing to shut down gently for.
stop_servers() {
    local name
    for name; do
        if is_running "$name"; then
            kill -KILL "$(cut -d ' ' -f 1 "$state/$name.pid")"
            while is_running "$name"; do sleep 0.05; done
        fi
        rm -rf "${state:?}/$name" "$state/$name.pid"
    done
}
