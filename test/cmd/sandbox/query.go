package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/prismsim"
)

// queryFile holds the address at which a running sandbox answers queries.
func queryFile(dir string) string { return filepath.Join(dir, "state", "query-url") }

// serveQueries answers the commands that look into a running sandbox.
func serveQueries(dir string, prism *prismsim.Sim) (io.Closer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	// The prefix keeps a dead sandbox's file from reaching another that has its port.
	prefix := "/" + rand.Text() + "/"
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+prefix+"vms", func(w http.ResponseWriter, _ *http.Request) {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(append([]prismsim.VM{}, prism.VMs()...))
	})
	mux.HandleFunc("GET "+prefix+"requests", func(w http.ResponseWriter, _ *http.Request) {
		encoder := json.NewEncoder(w)
		for _, request := range prism.Requests() {
			_ = encoder.Encode(request)
		}
	})
	(&prismControl{prism: prism}).register(mux, prefix)
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	return server, os.WriteFile(queryFile(dir), []byte("http://"+listener.Addr().String()+prefix), 0o600)
}

func queryCommand(name, short string) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: name + " --dir DIR", Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := query(cmd.Context(), dir, name, cmd.OutOrStdout()); err != nil {
				return failed(fmt.Errorf("no sandbox answers in %s: %w", dir, err))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the directory that was given to sandbox up")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}

func query(ctx context.Context, dir, name string, out io.Writer) error {
	base, err := os.ReadFile(queryFile(dir))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(base)+name, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("another program has its port, and says %s", response.Status)
	}
	_, err = io.Copy(out, response.Body)
	return err
}
