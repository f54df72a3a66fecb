// Writes one line with Go's text handler.
package main

import (
	"log/slog"
	"os"
)

func main() {
	slog.New(slog.NewTextHandler(os.Stdout, nil)).Warn("said \"no\"\n\tC:\\dir é\x01\u2028",
		"count", 3, "ratio", 0.5, "ok", true, "empty", "", "two words", "a=b", "bytes", []byte{0xff},
		slog.Group("request", "id", "007"))
}
