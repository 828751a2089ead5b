# One set of flags for everything, so that one build cache serves it all.
export CGO_ENABLED := 0
# No program keeps its debug information, and generated API code gains only size from inlining. Both slow the compiler.
GENERATED := github.com/aws/aws-sdk-go-v2/service/... k8s.io/api/...
export GOFLAGS := -trimpath -buildvcs=false -tags=lambda.norpc -gcflags=all=-dwarf=false $(foreach p,$(GENERATED),"-gcflags=$p=-dwarf=false -l")

# The compiler takes a fifth less time if it may use half as much memory again. The build cache is not affected.
BUILD := GOGC=$(or $(GOGC),200) go build

# The architecture of the functions is set in template.yaml alone.
LAMBDA_ARCH := $(shell sed -n 's/^ *Architectures: *\[ *\([a-z0-9_]*\) *\].*/\1/p' template.yaml)
GOARCH_arm64 := arm64
GOARCH_x86_64 := amd64

# So are the functions. Each Handler is PROGRAM.FUNCTION, and the program's source is functions/PROGRAM.
HANDLERS := $(shell sed -n 's/^ *Handler: *//p' template.yaml)
PROGRAMS := $(sort $(basename $(HANDLERS)))
FUNCTIONS := $(subst .,,$(suffix $(HANDLERS)))

# The X-Ray SDK imports gRPC, whose debug pages use html/template. With that in a
# program the linker keeps every exported method, such as all of EC2's calls.
FUNCTION_TAGS := lambda.norpc,grpcnotrace

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
STAMP = -X github.com/drover-fleet/drover/cmd/drover/internal/cli.stampedVersion=$(VERSION)
# Where make dist writes, and the systems that it builds the CLI for.
DIST := dist
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64

# Nothing that a test runs can find an AWS account.
OFFLINE := AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy AWS_ENDPOINT_URL=http://127.0.0.1:9
# Begins a recipe line that runs the pinned tools, as $$tools/NAME.
TOOLS := tools=$$(bin/drover-sandbox tools) &&
# The race detector needs its own build of every dependency, so it covers the
# packages that have goroutines of their own and no SDK.
RACE := ./shared/retirement ./shared/node/drain ./shared/parallel ./sandbox/model
# The packages whose tests need only Go.
UNIT = $(shell go list ./... | grep -Ev '/e2e(/|$$)')
# The tests that try every order of events, or a fault at every call.
EXHAUSTIVE := AtAnyCall|EveryOrder
# The browser that tests the report's page.
BROWSERS := command -v chromium || command -v chromium-browser || command -v google-chrome
CHROMIUM ?= $(shell $(BROWSERS))
# Far more than any package takes, so that a busy machine does not fail it.
TIMEOUT := 40m

.PHONY: help build install dist vulncheck demo install-tools quick test test-unit test-race test-python test-browser fuzz test-e2e test-scenarios test-firstrun test-selftest host-functions upgrade-test terraform-test soak bench lint functions clean $(FUNCTIONS:%=build-%) $(PROGRAMS:%=program-%)

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1\t\2/p' Makefile | expand -t 16

build: ## Build bin/drover and bin/drover-sandbox
	$(BUILD) -ldflags='-w $(STAMP)' -o bin/ ./cmd/drover ./sandbox/cmd/drover-sandbox

install: ## Install the CLI where go install does: $GOBIN, or ~/go/bin
	go install -ldflags='$(STAMP)' ./cmd/drover

dist: functions ## Build the CLI for Linux and macOS, and a stack that deploys without Go, into dist/
	@for p in $(PLATFORMS); do \
		echo "building the CLI for $$p"; \
		GOOS=$${p%-*} GOARCH=$${p#*-} $(BUILD) -ldflags='-s -w $(STAMP)' -o bin/cli/$$p/drover ./cmd/drover || exit; \
	done
	go run ./tools/dist -out '$(DIST)' -architecture $(LAMBDA_ARCH) $(PLATFORMS)

demo: ## Take a tour in a local sandbox: one replica outlives a spot warning; a mark, a wait, a pool rollout and their report
	@go build -o bin/ ./sandbox/cmd/install-tools
	@$(MAKE) --no-print-directory -j2 install-tools build
	@bin/drover-sandbox demo

# The downloads and the second compiler use the time in which the first waits, or keeps only one core busy.
install-tools:
	@bin/install-tools

quick: ## Run the unit tests, less compat/ and the exhaustive ones, and 25 seeds of the simulator
	$(OFFLINE) go test -skip '$(EXHAUSTIVE)' $(filter-out %/sandbox/sim %/compat,$(UNIT))
	$(OFFLINE) go test ./sandbox/sim -run '^TestSeeds$$' -seeds 25

# The scenarios mostly wait, so the other tests run beside them, one target after another.
# Their prerequisites are made first, so that make starts the targets in the order given.
test: build ## Run every test; with no conda tool, and unless CI=true, those that need only Go
	@bin/drover-sandbox tools >/dev/null; status=$$?; \
	if [ $$status = 3 ] && [ "$$CI" != true ]; then \
		$(MAKE) --no-print-directory test-unit && \
		echo "Left out, for want of a conda tool: test-python and test-e2e. The tests that need only Go have passed."; \
	else \
		[ $$status = 0 ] && $(MAKE) --no-print-directory host-functions && \
		$(MAKE) --no-print-directory -j2 -o build -o host-functions test-scenarios test-unit test-firstrun test-selftest test-python; \
	fi
	@$(if $(CHROMIUM),$(MAKE) --no-print-directory test-browser,echo "Left out, for want of Chromium: the tests of the report's page. make test-browser runs them.")

test-unit: ## Run the tests that need only Go
	$(OFFLINE) nice go test -shuffle=on -timeout $(TIMEOUT) $(UNIT)
	$(if $(CAN_RACE),$(OFFLINE) CGO_ENABLED=1 nice go test -shuffle=on -timeout $(TIMEOUT) -race -skip '$(EXHAUSTIVE)' $(RACE),@echo "Left out, for want of a C compiler: the race detector.")
test-unit: CAN_RACE = $(filter true,$(CI))$(shell command -v "$$(go env CC)")

test-race: ## Run the exhaustive tests under the race detector too, which takes minutes
	$(OFFLINE) CGO_ENABLED=1 go test -shuffle=on -timeout $(TIMEOUT) -race $(RACE)

test-python: build ## Test the fixes to moto
	$(TOOLS) cd sandbox/python && $(OFFLINE) "$$tools/python" -m pytest -q

test-browser: ## Test the report's page in Chromium; as root or with CI=true, install that from Debian's packages if it is missing
	@if [ -n '$(CHROMIUM)' ]; then :; \
	elif command -v apt-get >/dev/null && { [ "$$(id -u)" = 0 ] || [ "$$CI" = true ]; }; then \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -qq && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null; \
	else echo "Found no Chromium. Install it, or set CHROMIUM to its path." >&2; exit 1; fi
	go test -count=1 -v -run Browser ./shared/report/render -chromium "$(or $(CHROMIUM),$$($(BROWSERS)))"

test-e2e: test-scenarios test-firstrun test-selftest ## Run test-scenarios, test-firstrun and test-selftest

test-scenarios: build host-functions ## Run the scenarios in a sandbox; RUN picks some by name
	$(TOOLS) $(OFFLINE) MAKEFLAGS= go test -count=1 -timeout $(TIMEOUT) -run '$(RUN)' ./e2e

test-firstrun: build host-functions ## Follow the manual in a sandbox, from an empty account to the uninstall
	$(TOOLS) $(OFFLINE) MAKEFLAGS= go test -count=1 -timeout $(TIMEOUT) ./e2e/firstrun

test-selftest: build host-functions ## Run drover selftest in a sandbox, under the manual's policy
	$(TOOLS) $(OFFLINE) MAKEFLAGS= go test -count=1 -timeout $(TIMEOUT) ./e2e/selftest

# Every sandbox runs these. Building them first keeps two sandboxes from writing them at once.
host-functions:
	@$(MAKE) --no-print-directory functions LAMBDA_ARCH=$(subst amd64,x86_64,$(shell go env GOHOSTARCH))

RELEASE := 0fa74cd
upgrade-test: ## Upgrade from the commit RELEASE in a sandbox, with work under way; needs the git history
	$(OFFLINE) go test -count=1 -timeout 30m -v ./e2e/upgrade -release '$(RELEASE)'

terraform-test: build host-functions ## Run the Terraform module and the output of --print through OpenTofu, in a sandbox
	$(TOOLS) $(OFFLINE) MAKEFLAGS= go test -count=1 -timeout $(TIMEOUT) -v -run Terraform ./e2e/firstrun -terraform

SEEDS := 100000
soak: ## Run 100,000 seeds of the simulator, or SEEDS from FIRST; SEED=n replays one, with its trace
	$(OFFLINE) go test -count=1 -timeout 0 -v -run '^TestSeeds$$' ./sandbox/sim $(if $(SEED),-seed $(SEED),-seeds $(SEEDS) -first $(or $(FIRST),1))

FUZZTIME := 1m
fuzz: ## Run each Fuzz function for FUZZTIME; RUN picks some by name. An input that fails goes to its package's testdata/fuzz
	@targets=$$(grep -rEo --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sed 's|/[^/]*:func |:|' | grep -E ':.*($(or $(RUN),.))' | sort); \
	[ -n "$$targets" ] || { echo "Found no Fuzz function." >&2; exit 1; }; \
	for t in $$targets; do \
		echo "fuzzing $$t"; \
		$(OFFLINE) go test "$${t%:*}" -run '^$$' -fuzz "^$${t#*:}\$$" -fuzztime $(FUZZTIME) || failed="$$failed $$t"; \
	done; \
	[ -z "$$failed" ] || { echo "Failed:$$failed" >&2; exit 1; }

RUNS := 3
bench: build ## Measure outages and drains in sandboxes, beside the binary NTH if given; ONLY picks SCENARIO/CONTENDER
	$(if $(ONLY),,$(OFFLINE) go test -run NONE -bench . -benchmem ./bench)
	@go build -o bin/ ./bench/drover-bench
	@$(OFFLINE) bin/drover-bench -peer '$(NTH)' -runs '$(RUNS)' -only '$(ONLY)' $(if $(MOTO_TABLE),-moto-table)

# Under -trimpath a shared cache would return findings with another checkout's paths, which no exclusion matches.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: build ## Check the Go, the Python and the template
	go mod tidy -diff
	go vet ./...
	$(TOOLS) "$$tools/golangci-lint" run
	$(TOOLS) cd sandbox/python && "$$tools/ruff" check && "$$tools/ruff" format --check && "$$tools/mypy"
	$(TOOLS) "$$tools/python" -c 'from cfnlint.runner import main; main()' --include-checks I --template template.yaml

vulncheck: ## Look for known vulnerabilities in the code that is called; needs the network
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...

# Builds the program $(1) into the folder $(2).
define build-program
$(if $(GOARCH_$(LAMBDA_ARCH)),,$(error template.yaml must say "Architectures: [arm64]" or "Architectures: [x86_64]", once))
GOOS=linux GOARCH=$(GOARCH_$(LAMBDA_ARCH)) $(BUILD) -tags=$(FUNCTION_TAGS) -ldflags='-s -w' -o "$(2)/bootstrap" ./functions/$(1)
endef

functions: $(PROGRAMS:%=program-%) ## Build the functions' programs for template.yaml's architecture, into bin/functions

$(PROGRAMS:%=program-%): program-%:
	$(call build-program,$*,bin/functions/$(LAMBDA_ARCH)/$*)

# sam build calls these, with ARTIFACTS_DIR set.
$(FUNCTIONS:%=build-%): build-%:
	$(call build-program,$(basename $(filter %.$*,$(HANDLERS))),$${ARTIFACTS_DIR:?})

clean: ## Remove what was built in the checkout
	rm -rf bin dist .aws-sam
