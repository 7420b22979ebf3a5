import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.Revoker;
import org.apache.curator.retry.RetryOneTime;

/**
 * Contends with Curator's recipes, whose locks let go when asked. Commands: join NAME RECIPE PATH,
 * holds NAME, leave NAME, leader PATH, revoke NODE.
 */
public class Peer {
  static final Map<String, Boolean> holding = new ConcurrentHashMap<>();

  public static void main(String[] args) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100));
    client.start();
    Map<String, CountDownLatch> leaving = new HashMap<>();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      String[] words = line.split(" ");
      String name = words[1];
      switch (words[0]) {
        case "join" -> {
          CountDownLatch leave = new CountDownLatch(1);
          leaving.put(name, leave);
          new Thread(() -> contend(client, name, words[2], words[3], leave)).start();
          System.out.println("ok");
        }
        case "holds" -> System.out.println(holding.getOrDefault(name, false));
        case "leader" -> System.out.println(new LeaderLatch(client, name).getLeader().getId());
        case "revoke" -> {
          Revoker.attemptRevoke(client, name);
          System.out.println("ok");
        }
        default -> {
          holding.put(name, false);
          leaving.get(name).countDown();
          System.out.println("ok");
        }
      }
    }
    System.exit(0);
  }

  static void contend(CuratorFramework client, String name, String recipe, String path, CountDownLatch leave) {
    try {
      switch (recipe) {
        case "latch" -> {
          try (LeaderLatch latch = new LeaderLatch(client, path, name)) {
            latch.start();
            latch.await();
            hold(name, leave);
          }
        }
        case "selector" -> {
          LeaderSelector selector = new LeaderSelector(client, path, new LeaderSelectorListenerAdapter() {
            @Override
            public void takeLeadership(CuratorFramework unused) throws InterruptedException {
              hold(name, leave);
            }
          });
          selector.setId(name);
          selector.start();
        }
        default -> {
          InterProcessMutex lock = switch (recipe) {
            case "reader" -> new InterProcessReadWriteLock(client, path).readLock();
            case "writer" -> new InterProcessReadWriteLock(client, path).writeLock();
            default -> new InterProcessMutex(client, path);
          };
          lock.makeRevocable(unused -> leave.countDown());
          lock.acquire();
          hold(name, leave);
          lock.release();
        }
      }
    } catch (Exception e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  static void hold(String name, CountDownLatch leave) throws InterruptedException {
    holding.put(name, true);
    leave.await();
  }
}
