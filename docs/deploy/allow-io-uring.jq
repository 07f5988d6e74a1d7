# Turns a container engine's default seccomp profile into one that also allows io_uring:
#   jq -f allow-io-uring.jq default.json > io-uring.json
# docs/deploy/containers.md says what that costs.

["io_uring_setup", "io_uring_enter", "io_uring_register"] as $calls
# A profile may name the calls in a rule that denies them.
| .syscalls |= map(.names -= $calls | select(.names != []))
| .syscalls += [{names: $calls, action: "SCMP_ACT_ALLOW"}]
