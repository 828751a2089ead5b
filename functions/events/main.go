// Command events is the program of interruption-handler, node-retirer and notifier. A storm starts
// hundreds of them, so it leaves out the SDK's clients that only the other functions need.
package main

import "github.com/drover-fleet/drover/functions/internal/wire"

func main() { wire.Main(wire.Events) }
