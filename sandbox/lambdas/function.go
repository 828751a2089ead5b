// Package lambdas runs deployed functions as Lambda does: each under AWS's
// runtime interface emulator, one invocation to an environment at a time, with
// asynchronous retries and failure destinations.
package lambdas

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
)

var errNoFunction = errors.New("function not found")

// function is a function's configuration, as moto's control route gives it.
type function struct {
	Name, ARN, Role string
	Architecture    string
	Handler         string
	Timeout, Memory int
	Environment     map[string]string
	// Code is the digest of the zip.
	Code      string
	Retries   int
	OnFailure string

	// invokedAs is Name, with the alias if the caller named one.
	invokedAs string
}

// HostArchitecture is Lambda's name for this machine's architecture.
func HostArchitecture() string {
	if runtime.GOARCH == "amd64" {
		return "x86_64"
	}
	return runtime.GOARCH
}

func (s *Service) fetch(ctx context.Context, name, suffix string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Moto+"/_sandbox/functions/"+url.PathEscape(name)+suffix, nil)
	if err != nil {
		return nil, err
	}
	status, body, err := send(req)
	switch {
	case err != nil:
		return nil, err
	case status == http.StatusNotFound:
		return nil, errNoFunction
	case status != http.StatusOK:
		return nil, fmt.Errorf("read function %s from moto: status %d", name, status)
	}
	return body, nil
}

func send(req *http.Request) (int, []byte, error) {
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

func (s *Service) describe(ctx context.Context, name string) (function, error) {
	f := function{invokedAs: name}
	body, err := s.fetch(ctx, name, "")
	if err == nil {
		err = json.Unmarshal(body, &f)
	}
	return f, err
}

// unpack writes a function's code to a folder of its own, and returns it.
func (s *Service) unpack(ctx context.Context, f function) (string, error) {
	dir := filepath.Join(s.CodeDir, fmt.Sprintf("%x", sha256.Sum256([]byte(f.Code)))[:16])
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	code, err := s.fetch(ctx, f.Name, "/code")
	if err != nil {
		return "", err
	}
	archive, err := zip.NewReader(bytes.NewReader(code), int64(len(code)))
	if err != nil {
		return "", fmt.Errorf("read the code of %s: %w", f.Name, err)
	}
	if err := os.CopyFS(dir, archive); err != nil {
		return "", errors.Join(fmt.Errorf("unpack the code of %s: %w", f.Name, err), os.RemoveAll(dir))
	}
	return dir, nil
}

// checkEntrypoint says why a function cannot start, or returns nil.
func checkEntrypoint(f function, dir string) error {
	if host := HostArchitecture(); f.Architecture != host {
		return fmt.Errorf("the function is for %s, and the sandbox runs on %s: set Architectures in template.yaml", f.Architecture, host)
	}
	path := filepath.Join(dir, "bootstrap")
	if info, err := os.Stat(path); err != nil || info.Mode()&0o111 == 0 {
		return errors.New("the code has no executable named bootstrap")
	}
	binary, err := elf.Open(path)
	if err != nil {
		return nil // A script runs anywhere.
	}
	defer binary.Close()
	if want := map[string]elf.Machine{"x86_64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[f.Architecture]; binary.Machine != want {
		return fmt.Errorf("bootstrap was built for %s, and the function is for %s", binary.Machine, f.Architecture)
	}
	return nil
}
