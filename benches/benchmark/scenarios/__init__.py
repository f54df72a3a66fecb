"""Each scenario is a module with a one-line description and a function `run(bench)`."""

from . import (
    bucket,
    delay,
    dlq,
    files,
    latency,
    limits,
    main,
    matrix,
    outputs,
    preview,
    rotation,
    soak,
)

SCENARIOS = {
    "main": main,
    "files": files,
    "latency": latency,
    "rotation": rotation,
    "limits": limits,
    "preview": preview,
    "bucket": bucket,
    "dlq": dlq,
    "outputs": outputs,
    "delay": delay,
    "matrix": matrix,
    "soak": soak,
}
