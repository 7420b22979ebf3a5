package zkrecipes_test

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/zkrecipes/zkrecipes"
	"github.com/zkrecipes/zkrecipes/zkrecipestest"
)

func TestLogsReachSlogWithTheirLevelsAndFields(t *testing.T) {
	var out bytes.Buffer
	client := zkrecipestest.Connect(t, zkrecipes.WithSlog(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelWarn}))))
	client.Logger().With(zap.Int("attempt", 2)).Warn("item failed", zap.Error(zkrecipes.ErrLost))
	require.NoError(t, client.Close())
	require.Contains(t, out.String(), `level=WARN msg="item failed" attempt=2 error="hold lost"`)
	require.NotContains(t, out.String(), "connected")
}
