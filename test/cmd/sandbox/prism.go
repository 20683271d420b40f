package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/prismsim"
)

// choiceOf returns a flag that is empty unless it is given one of the values.
func choiceOf[T ~string](values []T) (c choice) {
	for _, value := range values {
		c.allowed = append(c.allowed, string(value))
	}
	return c
}

func failingTasks(op prismsim.Op) prismsim.Fault {
	return prismsim.Fault{Op: op, FailTask: "sandbox fault failed this task"}
}

// faults are those that the shell can start, by name.
var faults = map[string]prismsim.Fault{
	"outage":           {Status: http.StatusServiceUnavailable},
	"failing-create":   failingTasks(prismsim.CreateVM),
	"failing-delete":   failingTasks(prismsim.DeleteVM),
	"failing-download": failingTasks(prismsim.CreateImage),
}

// prismControl changes a running sandbox's Prism on behalf of the commands below.
type prismControl struct {
	prism *prismsim.Sim

	mu    sync.Mutex
	stops map[string]func()
}

func (p *prismControl) register(mux *http.ServeMux, prefix string) {
	p.stops = map[string]func(){}
	for name, act := range map[string]func(args []string) (string, error){"failover": p.failOver, "start": p.start, "stop": p.stop} {
		mux.HandleFunc("POST "+prefix+name, func(w http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			defer p.mu.Unlock()
			out, err := act(r.URL.Query()["arg"])
			if err != nil {
				w.WriteHeader(http.StatusUnprocessableEntity)
				out = err.Error()
			}
			fmt.Fprint(w, out)
		})
	}
}

func (p *prismControl) failOver(args []string) (string, error) {
	id := strings.Join(args, " ")
	vms := slices.DeleteFunc(p.prism.VMs(), func(vm prismsim.VM) bool { return vm.Name != id && !strings.EqualFold(vm.UUID, id) })
	switch len(vms) {
	case 0:
		return "", fmt.Errorf("no VM has the name or UUID %q", id)
	case 1:
		return p.prism.FailOver(vms[0].UUID) + "\n", nil
	}
	return "", fmt.Errorf("%d VMs are named %q: give a UUID", len(vms), id)
}

func (p *prismControl) start(names []string) (string, error) {
	for _, name := range names {
		if fault, known := faults[name]; known && p.stops[name] == nil {
			fault.Times = prismsim.Always
			p.stops[name] = p.prism.Inject(fault)
		}
	}
	return "", nil
}

func (p *prismControl) stop(names []string) (string, error) {
	for name, stop := range p.stops {
		if len(names) == 0 || slices.Contains(names, name) {
			stop()
			delete(p.stops, name)
		}
	}
	return "", nil
}

func failoverCommand() *cobra.Command {
	return controlCommand(&cobra.Command{
		Use: "failover --dir DIR VM", Short: "Fail a VM over, by name or UUID, and print its new UUID", Args: cobra.ExactArgs(1),
	})
}

func faultCommand() *cobra.Command {
	names := slices.Sorted(maps.Keys(faults))
	cmd := &cobra.Command{
		Use: "fault", Short: "Start or stop a fault in Prism", Args: cobra.NoArgs,
		Long: "Start or stop a fault in Prism: " + strings.Join(names, ", ") + `.
In an outage every request gets a 503. The others accept a request, and fail its task.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		controlCommand(&cobra.Command{
			Use: "start --dir DIR FAULT...", Short: "Start faults: " + strings.Join(names, ", "),
			ValidArgs: names, Args: cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		}),
		controlCommand(&cobra.Command{
			Use: "stop --dir DIR [FAULT...]", Short: "Stop those faults, or all", ValidArgs: names, Args: cobra.OnlyValidArgs,
		}))
	return cmd
}

// controlCommand makes a command pass its name and arguments to a sandbox's prismControl.
func controlCommand(cmd *cobra.Command) *cobra.Command {
	var dir string
	cmd.Flags().StringVar(&dir, "dir", "", "the directory that was given to sandbox up")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		status, text, err := post(cmd, dir, args)
		switch {
		case err != nil:
			return failed(fmt.Errorf("no sandbox answers in %s: %w", dir, err))
		case status == http.StatusUnprocessableEntity:
			return failed(fmt.Errorf("%s", text))
		case status != http.StatusOK:
			return failed(fmt.Errorf("no sandbox answers in %s: another program has its port, and says %d", dir, status))
		}
		_, err = cmd.OutOrStdout().Write(text)
		return failed(err)
	}
	return cmd
}

func post(cmd *cobra.Command, dir string, args []string) (status int, text []byte, _ error) {
	base, err := os.ReadFile(queryFile(dir))
	if err != nil {
		return 0, nil, err
	}
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodPost, string(base)+cmd.Name()+"?"+url.Values{"arg": args}.Encode(), nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	text, err = io.ReadAll(response.Body)
	return response.StatusCode, text, err
}
