import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;

/**
 * A broker's check of OAUTHBEARER. It takes an unsigned JWT only with the extension cluster=one.
 * It takes any other token as that of the user in the file `msk-user`, if the command in the file
 * `msk-command`, one argument on each line, succeeds with it.
 */
public class TokenValidator extends OAuthBearerUnsecuredValidatorCallbackHandler {
    private static final Map<String, Boolean> VERDICTS = new ConcurrentHashMap<>();

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        if (callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback check) {
            boolean hasIt = "one".equals(check.inputExtensions().map().get("cluster"));
            if (isJwt(check.token().value()) && !hasIt) {
                check.error("cluster", "must be one");
            }
        } else if (callbacks[0] instanceof OAuthBearerValidatorCallback check && !isJwt(check.tokenValue())) {
            if (VERDICTS.computeIfAbsent(check.tokenValue(), TokenValidator::passes)) {
                long now = System.currentTimeMillis();
                String user = lines("msk-user").get(0);
                check.token(new BasicOAuthBearerToken(check.tokenValue(), Set.of(), now + 900_000, user, now));
            } else {
                check.error("invalid_token", null, null);
            }
        } else {
            super.handle(callbacks);
        }
    }

    private static boolean isJwt(String token) {
        return token.contains(".");
    }

    private static boolean passes(String token) {
        List<String> command = new ArrayList<>(lines("msk-command"));
        command.add(token);
        try {
            return new ProcessBuilder(command).inheritIO().start().waitFor() == 0;
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }

    private static List<String> lines(String file) {
        try {
            return Files.readAllLines(Path.of(file));
        } catch (Exception error) {
            throw new IllegalStateException(error);
        }
    }
}
