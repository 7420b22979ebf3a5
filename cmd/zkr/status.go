package main

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/zkrecipes/zkrecipes/ensemble"
)

type serverView struct {
	Address      string  `json:"address"`
	Error        string  `json:"error,omitempty"`
	Role         string  `json:"role,omitempty"`
	Version      string  `json:"version,omitempty"`
	Zxid         hex     `json:"zxid"`
	Lag          int64   `json:"lag"`
	LatencyMs    float64 `json:"latencyMs"`
	MaxLatencyMs float64 `json:"maxLatencyMs"`
	RoundTripMs  float64 `json:"roundTripMs"`
	Connections  int     `json:"connections"`
	Outstanding  int     `json:"outstanding"`
	Nodes        int     `json:"nodes"`
}

func (a *app) statusCommand() *cobra.Command {
	var maxLag int64
	command := &cobra.Command{
		Use: "status", Short: "Show each server's role, version, lag, latency and connections", Args: cobra.NoArgs,
		Long: "Show each server's role, version, lag, latency and connections. It needs no quorum.\n\n" +
			"The exit code is 0 if all of --servers are well, 69 if none serves, and else 1.",
		RunE: func(*cobra.Command, []string) error {
			a.started = true
			options, err := a.server.withoutSession()
			if err != nil {
				return err
			}
			ctx, stop := a.waitingContext()
			defer stop()
			servers, err := ensemble.Check(ctx, a.server.servers, options)
			if err != nil {
				return usagef("%w", err)
			}
			if err := a.result(viewServers(servers)); err != nil {
				return err
			}
			return health(servers, maxLag)
		},
	}
	command.Flags().Int64Var(&maxLag, "max-lag", 10_000, "how many transactions a server may be behind the leader")
	return command
}

var commitID = regexp.MustCompile(`-[0-9a-f]{40}$`)

func viewServers(servers []ensemble.Server) ([]serverView, string) {
	milliseconds := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	var views []serverView
	var problems []string
	listing := newTable("SERVER", "ROLE", "VERSION", "ZXID", "LAG", "LATENCY", "MAX", "CONNECTIONS", "OUTSTANDING", "NODES")
	for _, s := range servers {
		view := serverView{
			s.Address, "", s.Role, s.Version, hex(s.Zxid), s.Lag,
			milliseconds(s.Latency), milliseconds(s.MaxLatency), milliseconds(s.RoundTrip), s.Connections, s.Outstanding, s.Nodes,
		}
		lag := "-"
		if s.Lag >= 0 {
			lag = fmt.Sprint(s.Lag)
		}
		if s.Err != nil {
			view.Error = inOurTerms.Replace(s.Err.Error())
			problems = append(problems, s.Address+": "+view.Error)
		} else {
			listing.add(s.Address, s.Role, commitID.ReplaceAllString(s.Version, ""), view.Zxid.String(), lag, s.Latency.Round(time.Microsecond).String(), s.MaxLatency.String(),
				fmt.Sprint(s.Connections), fmt.Sprint(s.Outstanding), fmt.Sprint(s.Nodes))
		}
		views = append(views, view)
	}
	return views, listing.String() + lines(problems)
}

func health(servers []ensemble.Server, maxLag int64) error {
	serving, roles := 0, map[string]int{}
	var behind error
	for _, s := range servers {
		roles[s.Role]++
		if s.Serving() {
			serving++
		}
		if s.Lag > maxLag {
			behind = fmt.Errorf("%s is %d transactions behind the leader", s.Address, s.Lag)
		}
	}
	switch {
	case serving == 0:
		return codedError{errors.New("no server is known to serve"), exitNoServer}
	case serving < len(servers):
		return fmt.Errorf("only %d of %d servers are known to serve", serving, len(servers))
	case roles["leader"] > 1 || roles["standalone"] > 0 && len(servers) > 1:
		return errors.New("these servers are not one ensemble, or one of them is named twice")
	}
	return behind
}
