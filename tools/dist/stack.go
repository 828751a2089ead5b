package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// code matches a function's code, and the name of its program in the line after.
var code = regexp.MustCompile(`CodeUri: \.(\n +Handler: (\w+)\.)`)

// stackFiles returns template.yaml with each program as a zip beside it,
// and all else that a deploy needs. It edits lines, to keep the template's comments.
func stackFiles(architecture string) (files, error) {
	stack := files{}
	source, err := os.ReadFile("template.yaml")
	if err := errors.Join(err, stack.read("samconfig.toml", "samconfig.toml"), stack.read("LICENSE", "LICENSE"),
		stack.read("rbac.yaml", "deploy/rbac.yaml"), stack.read("start-first.yaml", "deploy/start-first.yaml")); err != nil {
		return nil, err
	}
	module, _ := filepath.Glob("deploy/terraform/*.tf") // The pattern is valid.
	for _, name := range module {
		if err := stack.read("terraform/"+filepath.Base(name), name); err != nil {
			return nil, err
		}
	}
	var template bytes.Buffer
	var programs []string
	for _, match := range code.FindAllSubmatch(source, -1) {
		programs = append(programs, string(match[2]))
	}
	programs, source = slices.Compact(slices.Sorted(slices.Values(programs))), code.ReplaceAll(source, []byte("CodeUri: functions/$2.zip$1"))
	for lines := bufio.NewScanner(bytes.NewReader(source)); lines.Scan(); {
		line := lines.Text()
		switch key, value, _ := strings.Cut(line, ": "); strings.TrimSpace(key) {
		case "Architectures":
			line = key + ": [" + architecture + "]"
		case "DefinitionUri":
			if err := stack.read(value, value); err != nil {
				return nil, err
			}
		case "Metadata":
			if value == "{BuildMethod: makefile}" {
				line = key + ": {SkipBuild: true}"
			}
		}
		fmt.Fprintln(&template, line)
	}
	stack["template.yaml"] = template.Bytes()

	zips := make([][]byte, len(programs))
	var g errgroup.Group
	for n, name := range programs {
		g.Go(func() (err error) {
			zips[n], err = functionZip(filepath.Join("bin", "functions", architecture, name, "bootstrap"))
			return err
		})
	}
	err = g.Wait()
	for n, name := range programs {
		stack["functions/"+name+".zip"] = zips[n]
	}
	return stack, err
}
