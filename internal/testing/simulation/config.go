package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zkrecipes/zkrecipes/codec"
	"github.com/zkrecipes/zkrecipes/config"
	"github.com/zkrecipes/zkrecipes/counter"
)

const defaultWorkers = 4

// settings has the updates since the operator last replaced it. The operator's own text leaves Workers out.
type settings struct {
	Generation int
	Updates    []string
	Workers    int
}

type configWorkload struct {
	*fixture
	updates    writes
	stored     []string
	generation int
}

func startConfig(s *fixture) script {
	c := &configWorkload{fixture: s}
	var configs []*config.Config[*settings]
	for _, a := range s.newActors(3) {
		cfg, err := config.Open(s.life, a, s.path, codec.JSON[*settings](), config.WithDefault(&settings{Workers: defaultWorkers}))
		s.must(err)
		configs = append(configs, cfg)
		s.observe(func(ctx context.Context) { c.follow(ctx, a, cfg) })
		s.loop(a, func(ctx context.Context) {
			s.checkStale(a, cfg.Get().Stale)
			if a.oneIn(2) {
				_ = c.update(ctx, a, cfg)
			}
		})
	}
	s.sharePathWithLock(s.actors[2])
	s.loop(s.actors[2], c.count)
	return script{
		edits: []func(){c.replace, c.replace, c.pushBadValue, s.deleteEphemeral},
		settle: func(ctx context.Context) {
			s.eventually(ctx, "update", func() error { return c.update(ctx, s.actors[0], configs[0]) })
			for _, cfg := range configs {
				s.eventually(ctx, "catch up", func() error {
					state := cfg.Get()
					found, _ := s.operator.get(s.path)
					return errors.Join(state.Err, same(state.Stale, false), same(state.Stat.Mzxid, found.stat.Mzxid))
				})
			}
		},
		check: func() {
			c.collect()
			c.updates.verify(s, c.stored)
		},
	}
}

func (c *configWorkload) follow(ctx context.Context, a *actor, cfg *config.Config[*settings]) {
	defer cfg.Close()
	var newest int64
	for state := range cfg.Watch(ctx) {
		if state.Value == nil || state.Value.Workers != defaultWorkers {
			c.fail(Intact, "%s has %+v in force", a.name, state.Value)
		}
		if !state.Default && state.Stat.Mzxid < newest {
			c.fail(Order, "%s went back to %+v", a.name, state.Value)
		}
		newest = max(newest, state.Stat.Mzxid)
	}
}

func (c *configWorkload) update(ctx context.Context, a *actor, cfg *config.Config[*settings]) error {
	id := c.newID()
	_, err := cfg.Update(ctx, func(old *settings) (*settings, error) {
		time.Sleep(a.upTo(dwellTime / 2))
		old.Updates = append(old.Updates, id)
		return old, nil
	})
	c.updates.told(err, id)
	return err
}

// count points a counter at the config's path, as by a mistake.
func (c *configWorkload) count(ctx context.Context) {
	if !slices.ContainsFunc(c.updates.all(), func(w write) bool { return w.err == nil }) {
		return // an empty node is a counter's as much as a config's
	}
	if sum, err := counter.New(c.actors[2], c.path).Add(ctx, 1); err == nil {
		c.fail(Intact, "a counter made %d of the config", sum)
	}
	sleep(c.storm, stormLength)
}

// collect notes the updates that the node holds.
func (c *configWorkload) collect() {
	found, _ := c.operator.get(c.path)
	var value settings
	if found.data != "" && json.Unmarshal([]byte(found.data), &value) != nil || value.Generation != c.generation {
		c.fail(Intact, "generation %d was overwritten with %q", c.generation, found.data)
	}
	c.stored = append(c.stored, value.Updates...)
}

func (c *configWorkload) replace() {
	if c.spoiled {
		return
	}
	c.recreate(func() string {
		c.collect()
		c.generation++
		return fmt.Sprintf(`{"Generation":%d}`, c.generation)
	})
}

func (c *configWorkload) pushBadValue() {
	if found, _ := c.operator.get(c.path); found.data != "" {
		c.spoil(pick(c.random, "null", "{", "workers: 8"))
	}
}
