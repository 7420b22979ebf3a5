package main

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/zkrecipes/zkrecipes/campaign/internal/history"
	"github.com/zkrecipes/zkrecipes/internal/testing/realzk"
)

// setting is a way in which an operator may have configured the servers.
type setting struct {
	name  string
	parts []realzk.Setting
}

func (s setting) String() string { return s.name }

var (
	// A follower that is cut off goes on refusing writes for a whole session timeout.
	eagerACL = setting{"eager-acl", []realzk.Setting{realzk.EagerACLCheck, realzk.Line("syncLimit=10")}}
	// The limit is so low that the bursts of each beat have to queue.
	throttle       = setting{"throttle", []realzk.Setting{realzk.Throttle(10 * time.Millisecond), realzk.MaxInFlight(16, time.Millisecond)}}
	observer       = setting{"observer", []realzk.Setting{realzk.Observer}}
	observerMaster = setting{"observer-master", []realzk.Setting{realzk.ObserverBehindFollower}}
	localSessions  = setting{"local-sessions", []realzk.Setting{realzk.UpgradingLocalSessions}}
	noSetting      = setting{name: "none"}

	allSettings = []setting{eagerACL, throttle, observer, observerMaster, localSessions, noSetting}
)

// drawSettings turns each on for half of the seeds, if the release has it. There
// is at most one observer.
func drawSettings(seed uint64) (drawn []setting) {
	random := rand.New(rand.NewPCG(seed, 1))
	for _, choices := range [][]setting{{eagerACL}, {throttle}, {observer, observerMaster}, {localSessions}} {
		chosen := choices[random.IntN(len(choices))]
		if random.IntN(2) == 0 && chosen.parts[0].Supported() {
			drawn = append(drawn, chosen)
		}
	}
	return drawn
}

func describeSettings(settings []setting) string {
	return cmp.Or(strings.ReplaceAll(names(settings), " ", ""), noSetting.name)
}

// serverConfig is a tenth of the usual times: a tick of 2s, and sessions of 20s.
func serverConfig(settings []setting) realzk.Config {
	config := realzk.ForTests().With(
		realzk.Heap(256),
		realzk.Line("initLimit=25"),
		realzk.Line("snapCount=10000"), // or a restart would replay a long log
		realzk.Property("zookeeper.fastleader.maxNotificationInterval=1000"),
	)
	config.TickTime = history.SessionTimeout / 10
	if realzk.Before("3.9.4") {
		// A follower that rejoins by a diff can corrupt its log or lose writes
		// (ZOOKEEPER-4712, -4785, -4925), and the checkers would blame the library.
		config = config.With(realzk.Property("zookeeper.forceSnapshotSync=true"))
	}
	for _, s := range settings {
		config = config.With(s.parts...)
	}
	return config
}
