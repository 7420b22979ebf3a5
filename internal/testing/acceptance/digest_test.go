package acceptance

import (
	"context"
	"maps"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/internal/testing/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

const (
	root = "/app"
	dir  = root + "/nested/recipe" // the recipe creates the parents too
)

var ann = zkrecipes.WithDigest("ann", "secret")

// scene is a root that only ann may use.
type scene struct {
	*testing.T
	ctx            context.Context
	owner, partner *zktest.Direct // two sessions of ann
	strangers      []*zktest.Direct
}

func newScene(t *testing.T, env *zktest.Env) *scene {
	s := &scene{
		T: t, ctx: zktest.Context(t), owner: env.DirectClient(ann), partner: env.DirectClient(ann),
		strangers: []*zktest.Direct{env.DirectClient(), env.DirectClient(zkrecipes.WithDigest("ann", "mistyped"))},
	}
	require.NoError(t, env.Raw().AddAuth("digest", []byte("ann:secret"))) // to clean up
	s.ok(s.owner.Create(s.ctx, root, nil, zkrecipes.WithNodeACL(zkrecipes.DigestACL(zkrecipes.PermAll, "ann", "secret"))))
	return s
}

func TestEachRecipeUnderADigestRoot(t *testing.T) {
	for name, use := range recipes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			use(newScene(t, zktest.New(t)))
		})
	}
}

// A shared server cannot be closed like this, so only the embedded one is.
func TestEachRecipeWhenAllAboveTheRootIsClosed(t *testing.T) {
	for name, use := range recipes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := zktest.NewEmbedded(t)
			s := newScene(t, env)
			for _, above := range []string{"/", "/zookeeper", env.Root} {
				s.ok(env.Raw().SetACL(above, []zkrecipes.ACL{zkrecipes.DigestACL(zkrecipes.PermAll, "admin", "other")}, zkrecipes.AnyVersion))
			}
			use(s)
		})
	}
}

func (s *scene) ok(_ any, err error) {
	s.Helper()
	require.NoError(s, err)
}

func errorOf[T any](_ T, err error) error { return err }

// nodes returns every node from the root down, with its metadata.
func (s *scene) nodes(top string) map[string]zkrecipes.Stat {
	results, err := s.owner.Read(s.ctx, zkrecipes.StatQuery(top), zkrecipes.ChildrenQuery(top))
	require.NoError(s, err)
	require.NoError(s, results[1].Err)
	nodes := map[string]zkrecipes.Stat{top: results[0].Stat}
	for _, name := range results[1].Children {
		maps.Copy(nodes, s.nodes(path.Join(top, name)))
	}
	return nodes
}

// refuses checks that each stranger is denied the recipe's own calls, and every
// plain request on every node that the recipe has made so far.
func (s *scene) refuses(calls func(stranger *zktest.Direct) []error) {
	s.Helper()
	before := s.nodes(root)
	require.Contains(s, before, dir)
	for _, c := range s.strangers {
		for i, err := range calls(c) {
			assert.ErrorIs(s, err, zkrecipes.ErrNoAuth, "call %d", i)
		}
		for node, stat := range before {
			_, _, err := c.Get(s.ctx, node)
			denials := map[string]error{
				"get":     err,
				"list":    errorOf(c.Children(s.ctx, node)),
				"set":     errorOf(c.Set(s.ctx, node, nil, zkrecipes.AnyVersion)),
				"set ACL": errorOf(c.SetACL(s.ctx, node, []zkrecipes.ACL{zkrecipes.WorldACL(zkrecipes.PermAll)}, zkrecipes.AnyVersion)),
			}
			if stat.EphemeralOwner == 0 {
				denials["create in"] = errorOf(c.Create(s.ctx, node+"/extra", nil))
			}
			if node != root { // the right to delete that lies with its parent
				denials["delete"] = c.Delete(s.ctx, node, zkrecipes.AnyVersion)
			}
			for request, err := range denials {
				assert.ErrorIs(s, err, zkrecipes.ErrNoAuth, "%s %s", request, node)
			}
		}
	}
	assert.Equal(s, before, s.nodes(root))
}
