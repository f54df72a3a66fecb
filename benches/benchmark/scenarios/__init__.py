"""Each scenario is a module with a one-line description and a function `run(bench)`."""

from . import (
    bucket,
    delay,
    deliveries,
    dlq,
    failover,
    files,
    formats,
    history,
    large,
    latency,
    limits,
    main,
    matrix,
    outputs,
    partitions,
    preview,
    proxy,
    replicas,
    rotation,
    shaping,
    soak,
)

SCENARIOS = {
    "main": main,
    "files": files,
    "latency": latency,
    "rotation": rotation,
    "limits": limits,
    "preview": preview,
    "formats": formats,
    "large": large,
    "bucket": bucket,
    "dlq": dlq,
    "deliveries": deliveries,
    "history": history,
    "outputs": outputs,
    "shaping": shaping,
    "delay": delay,
    "proxy": proxy,
    "partitions": partitions,
    "replicas": replicas,
    "failover": failover,
    "matrix": matrix,
    "soak": soak,
}
# These run once for all binaries. The others run once for each binary.
RUN_ONCE = {"main", "delay", "proxy", "partitions", "replicas", "failover"}
# `--only` chooses among the cases of these.
WITH_CASES = [
    "main",
    "latency",
    "formats",
    "large",
    "deliveries",
    "delay",
    "partitions",
    "replicas",
    "failover",
]
