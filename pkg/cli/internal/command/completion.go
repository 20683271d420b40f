package command

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// shortRequestTimeout bounds a request that a command can do without.
const shortRequestTimeout = 5 * time.Second

func (a *app) completionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a shell completion script",
		Long: `Print a script that completes the command oc-capi in a shell.

For 'oc capi', oc looks on the PATH for a program named oc_complete-capi. This program does
that job when it is started under that name, so a link is enough.`,
		Example: `  # Complete 'oc capi', given that oc's own completion is loaded
  ln -s "$(command -v oc-capi)" ~/.local/bin/oc_complete-capi

  # Complete 'oc-capi'
  source <(oc-capi completion bash)`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	cmd.RunE = action(func(_ context.Context, args []string) error {
		switch root := cmd.Root(); args[0] {
		case "bash":
			return root.GenBashCompletionV2(a.Out, true)
		case "zsh":
			return root.GenZshCompletion(a.Out)
		case "fish":
			return root.GenFishCompletion(a.Out, true)
		default:
			return root.GenPowerShellCompletionWithDesc(a.Out)
		}
	})
	return cmd
}

func (a *app) completeSubjects(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, given, prefix, (*fleet.Fleet).Movable)
}

func (a *app) completePools(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, given, prefix, func(f *fleet.Fleet) []*fleet.Subject {
		return slices.DeleteFunc(f.Attachable(), func(s *fleet.Subject) bool { return !s.Standalone() })
	})
}

func (a *app) completeSubjectsAndPools(cmd *cobra.Command, given []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, given, prefix, func(f *fleet.Fleet) []*fleet.Subject { return append(f.Movable(), f.WithoutObject()...) })
}

func (a *app) complete(cmd *cobra.Command, given []string, prefix string, candidates func(*fleet.Fleet) []*fleet.Subject) ([]cobra.Completion, cobra.ShellCompDirective) {
	a.useShortTimeout()
	c, err := a.connect()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	f, err := fleet.Read(cmd.Context(), c)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var out []cobra.Completion
	for _, s := range candidates(f) {
		if name := s.Argument(); strings.HasPrefix(name, prefix) && !slices.Contains(given, name) {
			out = append(out, cobra.CompletionWithDesc(name, string(s.Phase().Authority())))
		}
	}
	return out, cobra.ShellCompDirectiveNoFileComp
}

// useShortTimeout shortens the request timeout, unless the user has set one.
func (a *app) useShortTimeout() {
	if *a.kube.Timeout == "0" {
		*a.kube.Timeout = shortRequestTimeout.String()
	}
}
