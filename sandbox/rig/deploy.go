package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"go.yaml.in/yaml/v3"

	"github.com/drover-fleet/drover/sandbox/lambdas"
	"github.com/drover-fleet/drover/sandbox/proc"
)

const bucket = "drover-sandbox-artifacts"

// Deploy builds the project as it is now, and updates the stack. Parameters are
// NAME=value, and those left out keep their values.
func (s Sandbox) Deploy(ctx context.Context, parameters []string) error {
	if err := s.build(ctx); err != nil {
		return err
	}
	if err := s.deploy(ctx, parameters); err != nil {
		return err
	}
	return s.connectStack(ctx, ClusterName)
}

// build does what sam build does: it runs a make target for each program, and
// writes the template with the results as its code. It builds for this machine.
func (s Sandbox) build(ctx context.Context) error {
	source, err := os.ReadFile(filepath.Join(s.Project, "template.yaml"))
	if err != nil {
		return err
	}
	var template yaml.Node
	if err := yaml.Unmarshal(source, &template); err != nil {
		return fmt.Errorf("read template.yaml: %w", err)
	}
	architectures, resources := lookUp(&template, "Globals", "Function", "Architectures"), lookUp(&template, "Resources")
	if architectures == nil || len(architectures.Content) != 1 || resources == nil {
		return errors.New("template.yaml needs Resources, and one architecture in Globals.Function.Architectures")
	}
	architectures.Content[0].Value = lambdas.HostArchitecture()

	zips := map[string]string{}
	for n := 0; n < len(resources.Content); n += 2 {
		id, resource := resources.Content[n].Value, resources.Content[n+1]
		if definition := lookUp(resource, "Properties", "DefinitionUri"); definition != nil {
			definition.Value = filepath.Join(s.Project, definition.Value)
		}
		code, program := lookUp(resource, "Properties", "CodeUri"), id
		if code == nil {
			continue
		}
		if handler := lookUp(resource, "Properties", "Handler"); handler != nil { // The last release has a program for each function.
			program, _, _ = strings.Cut(handler.Value, ".")
		}
		if zips[program] == "" {
			if zips[program], err = s.buildProgram(ctx, id, program); err != nil {
				return err
			}
		}
		code.Value = zips[program]
	}
	built, err := yaml.Marshal(&template)
	if err != nil {
		return err
	}
	return os.WriteFile(s.path("built.yaml"), built, 0o600)
}

// buildProgram runs a function's make target, and returns the zip. Both are kept in the project, so that an unchanged program is not linked again.
func (s Sandbox) buildProgram(ctx context.Context, function, program string) (string, error) {
	dir := filepath.Join(s.Project, "bin", "functions", lambdas.HostArchitecture(), program)
	cmd := exec.Command("make", "build-"+function, "LAMBDA_ARCH="+lambdas.HostArchitecture())
	cmd.Dir, cmd.Env = s.Project, append(os.Environ(), "ARTIFACTS_DIR="+dir, "MAKEFLAGS=")
	if err := proc.Run(ctx, cmd); err != nil {
		return "", fmt.Errorf("build %s: %w", function, err)
	}
	return archive(dir)
}

// lookUp follows keys through YAML mappings, and returns nil where one is missing.
func lookUp(node *yaml.Node, keys ...string) *yaml.Node {
	if node.Kind == yaml.DocumentNode && len(node.Content) == 1 {
		node = node.Content[0]
	}
	if len(keys) == 0 {
		return node
	}
	for n := 0; node.Kind == yaml.MappingNode && n < len(node.Content); n += 2 {
		if node.Content[n].Value == keys[0] {
			return lookUp(node.Content[n+1], keys[1:]...)
		}
	}
	return nil
}

// deploy uploads what build made, and creates or updates the stack with it.
func (s Sandbox) deploy(ctx context.Context, parameters []string) error {
	for _, args := range [][]string{
		{"s3api", "create-bucket", "--bucket", bucket},
		{"cloudformation", "package", "--template-file", s.path("built.yaml"), "--s3-bucket", bucket, "--output-template-file", s.path("packaged.yaml")},
	} {
		if err := proc.Run(ctx, s.Command(s.Tools.Path("aws"), args...)); err != nil {
			return fmt.Errorf("upload the stack's code: %w", err)
		}
	}
	return s.SetParameters(ctx, parameters)
}

// SetParameters deploys the template that was last uploaded, with NAME=value
// parameters. The AWS CLI sends it untransformed, in a change set.
func (s Sandbox) SetParameters(ctx context.Context, parameters []string) error {
	args := []string{
		"cloudformation", "deploy", "--template-file", s.path("packaged.yaml"), "--stack-name", StackName,
		"--s3-bucket", bucket, "--capabilities", "CAPABILITY_IAM", "--no-fail-on-empty-changeset",
	}
	if len(parameters) > 0 {
		args = append(append(args, "--parameter-overrides"), parameters...)
	}
	if err := proc.Run(ctx, s.Command(s.Tools.Path("aws"), args...)); err != nil {
		return fmt.Errorf("deploy the stack: %w", err)
	}
	return nil
}

// Functions returns the deployed name of each function, by its logical ID.
func (s Sandbox) Functions(ctx context.Context) (map[string]string, error) {
	out, err := cloudformation.NewFromConfig(s.AWS()).DescribeStackResources(ctx, &cloudformation.DescribeStackResourcesInput{StackName: new(StackName)})
	if err != nil {
		return nil, fmt.Errorf("list the stack's resources: %w", err)
	}
	functions := map[string]string{}
	for _, r := range out.StackResources {
		if aws.ToString(r.ResourceType) == "AWS::Lambda::Function" {
			functions[aws.ToString(r.LogicalResourceId)] = aws.ToString(r.PhysicalResourceId)
		}
	}
	return functions, nil
}
